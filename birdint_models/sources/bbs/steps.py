"""The study's BBS runs, and each species' counts on them before its range is known."""

from birdint_models.engine.audit import audit_filters
from birdint_models.engine.step import BuildContext, Column, Step
from birdint_models.errors import InputError
from birdint_models.geography.grid import project_points
from birdint_models.inputs import (
    BBS_FILTERS,
    BBS_RELEASE,
    CELL_SIZE,
    SPECIES_TAXONOMY,
    STRATA,
    STUDY_YEARS,
)
from birdint_models.sources.bbs.coverage import build_coverage, require_species
from birdint_models.sources.bbs.species_list import FIRST_SEPARATED_YEAR
from birdint_models.sources.bbs.staging import (
    BBS_COUNT_ROWS,
    BBS_ROUTE_ROWS,
    BBS_RUN_ROWS,
    DATE,
    OBSERVER_ID,
    POSITION,
    RUN_PROTOCOL,
    YEAR,
)

_REMEDY_BY_RUN_FILTER = {
    "listed once": "Remove the rows that repeat a route, RPID and year",
    "acceptable": "Only runs with RunType 1 are used",
    "in the study years": "Change `years` under [study]",
    "route has a position": "Take Routes and Weather from one release",
    "not a water route": "Set `drop_water_routes = false` under [model]",
    "covered by a count file": "Take States and Weather from one release",
}
_FILTERS_WITH_WARNING = ("listed once", "route has a position", "covered by a count file")


def _build_runs(build: BuildContext) -> None:
    from birdint_models.geography.study_units import create_unit_locator

    settings = build.partition.settings
    routes = build.execute_query("int_bbs_routes").df()
    build.record_filter(
        "bbs_routes", "listed once", routes.n_rows.sum(), routes.latitude.notna().sum()
    )
    routes = routes.dropna()
    locate_units = create_unit_locator(settings)
    routes["cell_id"] = locate_units(*project_points(routes.longitude, routes.latitude))
    build.connection.register("int_bbs_routes", routes)
    build.create_temp_table("int_bbs_rows_per_run")
    build.create_temp_table("int_bbs_run_filter_status")
    drops_water_routes = settings.model.drop_water_routes
    filters = [
        name for name in _REMEDY_BY_RUN_FILTER if drops_water_routes or name != "not a water route"
    ]
    for filter_name, rows_in, rows_out in audit_filters(
        build, "bbs", "int_bbs_run_filter_status", filters
    ):
        if not rows_out:
            raise InputError(
                f"{settings.data.bbs}: the filter '{filter_name}' leaves none of {rows_in:,} BBS "
                f"runs (the study years are {list(settings.study.years)}). "
                f"{_REMEDY_BY_RUN_FILTER[filter_name]}."
            )
        if filter_name in _FILTERS_WITH_WARNING and rows_out < rows_in:
            [(states,)] = build.execute_query(
                "audit_bbs_states_losing_runs", failed_filter=filter_name
            ).fetchall()
            build.log.warning(
                f"{settings.data.bbs}: {rows_in - rows_out:,} of {rows_in:,} runs fail the filter "
                f"'{filter_name}' and are excluded. They are in country-state {states}."
            )
    build.write_sql()
    surveyed_years = build.execute_statement(
        "select distinct year from int_bbs_run_filter_status where failed_filter is null"
    ).fetchnumpy()["year"]
    first_year, last_year = settings.study.years
    if missing_years := set(range(first_year, last_year + 1)) - set(surveyed_years):
        build.log.warning(f"{settings.data.bbs}: there are no BBS runs in {sorted(missing_years)}.")


def _build_species_counts(build: BuildContext) -> None:
    [(is_extract, codes)] = build.execute_statement(
        "select is_extract, codes from bbs_coverage"
    ).fetchall()
    if is_extract:
        require_species(build.partition.species, codes, build.partition.settings.data.bbs)
    build.create_temp_table("int_bbs_count_filter_status")
    count_filters = ["listed once", "on a run of the study"]
    [(n_rows,)] = build.execute_statement("select n_listed_rows from bbs_coverage").fetchall()
    [(n_species_rows,)] = build.execute_statement(
        "select count(*) from int_bbs_count_filter_status where problem is null"
    ).fetchall()
    build.record_filter("bbs_count_rows", "of the species", n_rows, n_species_rows)
    build.execute_statement(
        "create temp view well_formed_counts as "
        "from int_bbs_count_filter_status where problem is null"
    )
    audit_filters(build, "bbs_count_rows", "well_formed_counts", count_filters)
    build.create_temp_table("int_bbs_species_runs")
    first_year = FIRST_SEPARATED_YEAR.get(build.partition.species.aou_codes[0], 0)
    missing_states = _find_missing_states(build, first_year) if is_extract else []
    build.create_temp_table(
        "int_bbs_species_run_status", first_separated_year=first_year, missing_states=missing_states
    )
    filters = ["in years when the species was separated", "in a state that the extract covers"]
    audit_filters(build, "bbs", "int_bbs_species_run_status", filters)
    build.write_sql()


def _find_missing_states(build: BuildContext, first_separated_year: int) -> list[str]:
    from birdint_models.geography.missing_states import find_missing_states

    data = build.partition.settings.data
    if data.bbs_states_without_counts == "zero":
        return []
    routes = build.execute_query(
        "int_bbs_route_detections", first_separated_year=first_separated_year
    ).df()
    if states := find_missing_states(routes):
        build.log.warning(
            f"{data.bbs}: the extract has no row in country-state {', '.join(states)}, although "
            f"routes across the border often have {build.partition.species.name}. Their runs are "
            "excluded. Add their counts."
        )
    return states


ROUTE_ID = Column("route_id", "varchar", "Country, state and route numbers, as in 840-02-001")
CELL_ID = Column("cell_id", "bigint", "Grid cell of the route's start")
IS_FIRST_YEAR = Column(
    "is_first_year", "boolean", "The observer's first year in the whole survey, before any filter"
)
RUN_COLUMNS = (ROUTE_ID, RUN_PROTOCOL, OBSERVER_ID, YEAR, CELL_ID, IS_FIRST_YEAR)
RUN_KEY = ("route_id", "year", "run_protocol")

BBS_COVERAGE = Step(
    name="bbs_coverage",
    group="bbs",
    description="One row with the species and runs that the count files cover.",
    columns=(
        Column("is_extract", "boolean", "Rows of other species have been removed"),
        Column(
            "zero_fill_scope",
            "varchar",
            "Where a missing count row is a zero",
            "zero_fill_scope in ('all runs', 'counted states', 'counted runs')",
        ),
        Column("codes", "integer[]", "AOU codes with a count row"),
        Column("n_listed_rows", "bigint", "Well-formed count rows whose code is in the list"),
    ),
    key=(),
    dependencies=(BBS_RUN_ROWS, BBS_COUNT_ROWS),
    inputs=(BBS_RELEASE, STUDY_YEARS, BBS_FILTERS),
    build=build_coverage,
)

BBS_RUNS = Step(
    name="bbs_runs",
    group="bbs",
    description="One row per acceptable BBS run in the study years that the count files cover.",
    columns=(*RUN_COLUMNS, DATE, *POSITION),
    key=RUN_KEY,
    dependencies=(BBS_ROUTE_ROWS, BBS_RUN_ROWS, BBS_COUNT_ROWS, BBS_COVERAGE),
    inputs=(STUDY_YEARS, CELL_SIZE, STRATA, BBS_FILTERS),
    build=_build_runs,
)

BBS_ZERO_FILLED = Step(
    name="bbs_zero_filled",
    group="bbs",
    description="One row per run of the study, in or out of the range, with the species' count: "
    "null if a row is unreadable.",
    columns=(
        *RUN_COLUMNS,
        Column("count", "integer", "Birds on the route, all forms together", "count >= 0"),
        *POSITION,
    ),
    key=RUN_KEY,
    dependencies=(BBS_RUNS, BBS_COUNT_ROWS, BBS_COVERAGE),
    per_species=True,
    may_be_empty=True,
    inputs=(SPECIES_TAXONOMY, BBS_FILTERS),
    build=_build_species_counts,
)
