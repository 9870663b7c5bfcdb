"""Reads the user's table of the American Woodcock Singing-ground Survey."""

from typing import TYPE_CHECKING

from birdint_models.engine.audit import FilterCount
from birdint_models.engine.step import BuildContext, Column, Step
from birdint_models.errors import InputError
from birdint_models.geography.grid import project_points
from birdint_models.inputs import CELL_SIZE, OTHER_SURVEYS, STRATA, STUDY_YEARS
from birdint_models.io.numeric_columns import parse_numeric_column, reject_rows
from birdint_models.settings import Settings, SurveySettings
from birdint_models.sources.bbs.staging import POSITION, YEAR
from birdint_models.sources.bbs.steps import CELL_ID, IS_FIRST_YEAR

if TYPE_CHECKING:
    import pandas as pd

    from birdint_models.sources.tables.columns import SurveyFile

STOPS_PER_ROUTE = 10
FIRST_SURVEY_YEAR = 1968

_ADD_STATE_REMEDY = "add a `state` column if route numbers repeat between states"


def read_sgs(settings: Settings) -> tuple[pd.DataFrame, list[FilterCount]]:
    """Return the runs that pass the filters, and each filter's row counts."""
    runs = _read_runs(settings)
    first_year, last_year = settings.study.years
    filters = {
        "listed once": ~runs.duplicated(),
        "route was visited": runs.was_visited,
        "has acceptable stops": runs.stops > 0,
        "in the study years": runs.year.between(first_year, last_year),
    }
    filter_counts = []
    for filter_name, passes in filters.items():
        rows_in, runs = len(runs), runs[passes[runs.index]]
        filter_counts.append(FilterCount(filter_name, rows_in, len(runs)))
        if runs.empty:
            raise InputError(
                f"{settings.data.sgs}: the filter '{filter_name}' leaves none of {rows_in:,} runs. "
                f"Check the file against the study years, {first_year}-{last_year}, or remove "
                "`sgs`."
            )
    return runs, filter_counts


def _open_file(settings: Settings) -> SurveyFile:
    """Declares the file as a table of the user's own, with the survey's further columns."""
    from birdint_models.sources.tables.columns import HEADINGS, SurveyFile

    assert settings.data.sgs is not None
    headings = {name: HEADINGS[name] for name in ("year", "observer", "latitude", "longitude")} | {
        "route": ("route",),
        "count": ("count", "accpwdck"),
        "stops": ("stops", "accpstops"),
        "state": ("state",),  # completes a route's number
        "status": ("status", "statuscd"),  # CZ marks a zero that was entered without a visit
    }
    columns: dict = {column: (name,) for column, name in settings.data.sgs_columns.items()}
    options = SurveySettings(file=settings.data.sgs, columns=columns)
    file = SurveyFile(options.file, options, headings, "sgs_columns")
    for column in columns:
        file.select_text(column)  # raises if the heading is missing, even for an optional column
    return file


def _read_runs(settings: Settings) -> pd.DataFrame:
    import pandas as pd

    from birdint_models.geography.study_units import create_unit_locator
    from birdint_models.sources.tables.columns import MAX_COUNT

    file = _open_file(settings)
    was_visited = pd.Series(True, file.text.index)
    if file.find_keys("status"):
        was_visited = file.select_text("status")["status"].str.upper() != "CZ"
    file.text = file.text[was_visited]
    route_id = file.parse_column("route")
    if file.find_keys("state"):
        route_id = file.parse_column("state") + "-" + route_id
    runs = file.parse_positions("route", route_id, _ADD_STATE_REMEDY).assign(
        route_id=route_id,
        observer_id=file.parse_column("observer"),
        year=file.parse_column("year"),
        **{
            column: parse_numeric_column(file.select_text(column), column, True, 0, maximum)
            for column, maximum in (("count", MAX_COUNT), ("stops", STOPS_PER_ROUTE))
        },
    )
    _check_consistency(file, runs)
    first_year = runs.groupby("observer_id").year.transform("min")
    # Unless the file starts with the survey, no observer of its first year is known to be new.
    can_be_new = (runs.year > runs.year.min()) | (runs.year <= FIRST_SURVEY_YEAR)
    runs["is_first_year"] = (runs.year == first_year) & can_be_new
    runs["cell_id"] = create_unit_locator(settings)(*project_points(runs.longitude, runs.latitude))
    # Rows without a visit are only counted. Their line numbers prevent deduplication.
    unvisited = was_visited.index[~was_visited].to_frame()
    runs = pd.concat([runs, unvisited]).assign(was_visited=was_visited)
    runs.attrs = {"unused_headings": file.list_unused_headings()}
    return runs


def _check_consistency(file: SurveyFile, runs: pd.DataFrame) -> None:
    reject_rows(
        file.select_text("count"),
        "count",
        (runs["count"] > 0) & (runs.stops == 0),
        "has no acceptable stop. Correct count or stops",
    )
    reject_rows(
        file.select_text("route"),
        "route",
        runs.duplicated(["route_id", "year", "observer_id"]) & ~runs.duplicated(),
        f"has another, different row for this year and observer. Keep one, or {_ADD_STATE_REMEDY}",
    )


def _build_runs(build: BuildContext) -> None:
    runs, filter_counts = read_sgs(build.partition.settings)
    for filter_count in filter_counts:
        build.record_filter("sgs", *filter_count)
    build.write_frame(runs)


SGS_RUNS = Step(
    name="sgs_runs",
    group="sgs",
    description="One row per run of a woodcock route, by one observer, in the study years.",
    columns=(
        Column("route_id", "varchar", "The route, after its state where the file has one"),
        Column("observer_id", "varchar", "The observer, in upper case"),
        YEAR,
        CELL_ID,
        Column("count", "integer", "Birds heard at acceptable stops", "count >= 0"),
        Column("stops", "integer", "Acceptable stops", f"stops between 1 and {STOPS_PER_ROUTE}"),
        IS_FIRST_YEAR,
        *POSITION,
    ),
    key=("route_id", "year", "observer_id"),
    inputs=(OTHER_SURVEYS, STUDY_YEARS, CELL_SIZE, STRATA),
    applies=lambda partition: partition.settings.data.sgs is not None,
    build=_build_runs,
)
