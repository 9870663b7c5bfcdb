"""The resources that give assets and sensors the settings and a DuckDB connection."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from dagster_duckdb import DuckDBResource

from birdint_dagster.defs.sources import observe_sources
from birdint_dagster.runtime.instance import mark_as_running
from birdint_dagster.runtime.project import get_settings_path
from birdint_dagster.runtime.redaction import redact_survey_rows
from birdint_dagster.runtime.study import Study
from birdint_models.errors import InputError


def build_study_resource(settings_file: Path | None = None) -> dg.ResourceDefinition:
    force_fits = dg.Field(bool, default_value=False, description="Fit again even if up to date.")

    @dg.resource(
        config_schema={"force_fits": force_fits},
        description="The settings file: the one named by BIRDINT_CONFIG, else ./birdint.toml.",
    )
    @contextmanager
    def open_study(context: dg.InitResourceContext) -> Iterator[Study]:
        study = Study(settings_file or get_settings_path(), context.resource_config["force_fits"])
        if context.run is None:  # a sensor or a schedule
            yield study
            return
        assert context.instance
        redact_survey_rows(context.instance)
        with mark_as_running(context.instance, context.run.run_id):
            # Observe first, so that each step records the source versions that it read.
            with suppress(InputError, OSError):  # the first step raises the same error
                species = context.run.tags.get("dagster/partition")
                observe_sources(context.instance, study, [species] if species else [])
            yield study

    return open_study


def build_duckdb_resource() -> DuckDBResource:
    """In memory: steps exchange Parquet files, so no run or notebook waits on a database lock."""
    return DuckDBResource(database=":memory:")
