"""The Dagster code location."""

from pathlib import Path

import dagster as dg

from birdint_dagster.defs import jobs, schedules, sensors
from birdint_dagster.defs.assets import build_step_asset, published_results
from birdint_dagster.defs.resources import build_duckdb_resource, build_study_resource
from birdint_dagster.defs.sources import build_source_assets
from birdint_dagster.runtime import project
from birdint_models.pipeline import STEPS


def build_definitions(settings_path: Path | None = None, **resources: object) -> dg.Definitions:
    """Without `settings_path`, each run and tick reads BIRDINT_CONFIG, else ./birdint.toml."""
    settings_path = settings_path and Path(settings_path).absolute()
    default_resources = {
        "study": build_study_resource(settings_path),
        "duckdb": build_duckdb_resource(),
    }
    source_assets = build_source_assets(settings_path or project.get_settings_path())
    return dg.Definitions(
        assets=[*source_assets, *map(build_step_asset, STEPS), published_results],
        jobs=[jobs.prepare_shared, jobs.analyse_species, jobs.publish_results],
        schedules=[schedules.monthly_update],
        sensors=[
            sensors.follow_settings,
            sensors.publish_when_runs_end,
            sensors.inputs_changed,
        ],
        resources=default_resources | resources,
        # Runs are parallel across species. A process per step would repeat imports and compilation.
        executor=dg.in_process_executor,
    )


defs = build_definitions()
