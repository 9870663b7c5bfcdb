"""The jobs: build the shared tables, analyse one species, and publish."""

import dagster as dg

from birdint_models.pipeline import ACROSS_SPECIES_STEPS, ANALYSIS_STEPS, SHARED_STEPS

prepare_shared = dg.define_asset_job(
    "prepare_shared",
    selection=[step.name for step in SHARED_STEPS],
    description="Scan the raw files once, for all species.",
)
analyse_species = dg.define_asset_job(
    "analyse_species",
    selection=[step.name for step in ANALYSIS_STEPS],
    description="Build one species' results from the raw files, reusing up-to-date tables.",
    # Up-to-date tables are reused, and a killed run has no failed step to resume from.
    run_tags={"dagster/retry_strategy": "ALL_STEPS"},
)
publish_results = dg.define_asset_job(
    "publish_results",
    selection=[*(step.name for step in ACROSS_SPECIES_STEPS), "published_results"],
    description="Replace the database, posteriors and report with everything that is up to date.",
)
JOBS_BY_STAGE = {
    "shared": prepare_shared,
    "data": analyse_species,
    "models": analyse_species,
    "publishing": publish_results,
}
