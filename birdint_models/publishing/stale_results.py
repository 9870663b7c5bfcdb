"""Keeps each species' last published results, marked as stale, until new ones replace them."""

from dataclasses import replace
from pathlib import Path

import duckdb

from birdint_models.model.cross_validation_steps import CROSS_VALIDATION, HELD_OUT_SCORES
from birdint_models.pipeline import FITS
from birdint_models.publishing.database import PUBLISHED_STEPS, read_metadata
from birdint_models.publishing.snapshot import (
    FIT_DEPENDENT_TABLES,
    NOT_RUN,
    FitStatus,
    Snapshot,
    get_posterior_name,
)
from birdint_models.results.steps.fits import STATUSES_WITH_DRAWS

# Stale estimates must be published with the cells on which they were computed.
RESULT_TABLES = FIT_DEPENDENT_TABLES | {"species_ranges", "region_cells", "effort_correlation"}


def add_stale_results(
    snapshot: Snapshot,
    previous_results: duckdb.DuckDBPyConnection,
    previous_posteriors: dict[str, Path],
) -> Snapshot:
    """Add the results from `previous_results` that have no replacement in `snapshot`."""
    metadata = read_metadata(previous_results)
    previous_fits: dict[str, dict[str, str]] = {}
    for species, model, status in previous_results.sql(
        "select species, model, status from fit_diagnostics"
    ).fetchall():
        if status in STATUSES_WITH_DRAWS:
            previous_fits.setdefault(species, {})[model] = status
    statuses: list[FitStatus] = []
    posteriors = dict(snapshot.posteriors)
    stale_tables, stale_settings = {}, {}
    for species in dict.fromkeys(status.species for status in snapshot.statuses):
        current_statuses = {s.model: s for s in snapshot.statuses if s.species == species}
        previous_statuses = previous_fits.get(species, {})
        is_stale = bool(previous_statuses) and any(
            status.status == NOT_RUN or (status.status == "failed" and model in previous_statuses)
            for model, status in current_statuses.items()
        )
        stale_tables[species] = _list_stale_tables(snapshot, species, is_stale)
        if not is_stale:
            statuses += current_statuses.values()
            continue
        stale_settings[species] = metadata.get(f"settings:{species}", metadata["settings"])
        for model in FITS:
            posterior_name = get_posterior_name(species, model)
            posteriors.pop(posterior_name, None)
            if model in previous_statuses:
                message = _describe_stale_fit(previous_statuses[model], current_statuses.get(model))
                statuses.append(FitStatus(species, model, "stale", message))
                if posterior_name in previous_posteriors:
                    posteriors[posterior_name] = previous_posteriors[posterior_name]
            elif (
                model in current_statuses and current_statuses[model].status in STATUSES_WITH_DRAWS
            ):
                message = "It is withheld until the species' other fit succeeds."
                statuses.append(FitStatus(species, model, NOT_RUN, message))
            elif model in current_statuses:
                statuses.append(current_statuses[model])
    tables = [
        table
        for table in snapshot.tables
        if not (
            table.step.per_species and table.step.name in stale_tables[table.partition.species.name]
        )
    ]
    return replace(
        snapshot,
        tables=tables,
        statuses=statuses,
        posteriors=posteriors,
        stale_tables=stale_tables,
        stale_settings=stale_settings,
    )


def _list_stale_tables(snapshot: Snapshot, species: str, has_stale_results: bool) -> list[str]:
    current_names = {
        step.name
        for step, partition, _ in snapshot.tables
        if step.per_species and partition.species.name == species
    }
    if not snapshot.settings.checks.cross_validation_folds:
        current_names |= {HELD_OUT_SCORES.name, CROSS_VALIDATION.name}
    return [
        step.name
        for step in PUBLISHED_STEPS
        if step.per_species
        and (has_stale_results if step.name in RESULT_TABLES else step.name not in current_names)
    ]


def _describe_stale_fit(previous_status: str, current_status: FitStatus | None) -> str:
    sentences = ["Made from earlier inputs, settings or code."]
    if previous_status != "converged":
        sentences.append("That fit did not converge.")
    if current_status and current_status.status == "failed":
        sentences.append(f"The new fit failed: {current_status.message}")
    else:
        sentences.append("`birdint run` replaces it.")
    return " ".join(sentences)
