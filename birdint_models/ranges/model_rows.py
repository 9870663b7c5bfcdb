"""Declares the model input of each survey: its rows within the species' range."""

from functools import partial

import duckdb

from birdint_models.engine.audit import audit_filters
from birdint_models.engine.step import SPECIES, BuildContext, Step
from birdint_models.ranges.ebird_subsampling import EBIRD_MODEL_ROWS
from birdint_models.ranges.spatial_units import SURVEY_POSITIONS, describe_position_filter
from birdint_models.ranges.steps import RANGE_CELLS
from birdint_models.sources.registry import SURVEYS
from birdint_models.sources.survey import SurveySource


def _build_counts_in_range(build: BuildContext, survey: SurveySource) -> None:
    build.connection.table(survey.counts.name).create_view("surveys")
    position_filter = describe_position_filter(build.partition)
    build.create_temp_table("int_survey_filter_status", position_filter=position_filter)
    filter_names = ["count is readable", position_filter, "in the species' range"]
    rows = build.connection.sql(survey.select_with_source("from int_survey_filter_status"))
    for (source,) in rows.select("source").distinct().order("source").fetchall():
        is_source = duckdb.ColumnExpression("source") == duckdb.ConstantExpression(source)
        rows.filter(is_source).create_view("source_rows")
        audit_filters(build, source, "source_rows", filter_names)
    build.write_sql("int_surveys_in_range")


def _declare_counts_step(survey: SurveySource) -> Step:
    return Step(
        name=f"{survey.name}_counts",
        group=survey.name,
        description=survey.counts_description,
        columns=(SPECIES, *survey.counts.columns),
        key=survey.counts.key,
        dependencies=(survey.counts, SURVEY_POSITIONS, RANGE_CELLS),
        per_species=True,
        is_published=True,
        may_be_empty=True,
        inputs=survey.inputs,
        applies=survey.applies,
        build=partial(_build_counts_in_range, survey=survey),
    )


# Keyed by survey name. eBird rows are also subsampled.
MODEL_ROWS = {
    name: EBIRD_MODEL_ROWS if name == "ebird" else _declare_counts_step(survey)
    for name, survey in SURVEYS.items()
}
BBS_COUNTS = MODEL_ROWS["bbs"]
