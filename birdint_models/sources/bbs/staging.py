"""The release's raw tables, scanned once for all species and years."""

from birdint_models.engine.step import BuildContext, Column, Step
from birdint_models.inputs import BBS_RELEASE
from birdint_models.sources.bbs.release import find_release
from birdint_models.sources.bbs.scanner import (
    ROUTE_FIELDS,
    RUN_FIELDS,
    list_count_fields,
    scan_table,
)


def _scan_routes(build: BuildContext) -> None:
    scan_table(
        build, "bbs_routes", [find_release(build.partition.settings.data.bbs).routes], ROUTE_FIELDS
    )


def _scan_runs(build: BuildContext) -> None:
    scan_table(build, "bbs", [find_release(build.partition.settings.data.bbs).runs], RUN_FIELDS)


def _scan_counts(build: BuildContext) -> None:
    release = find_release(build.partition.settings.data.bbs)
    scan_table(build, "bbs_count_rows", release.counts, list_count_fields(release))


_LINE_COLUMNS = (
    Column("file", "varchar", "Where the file is within the release"),
    Column("line_number", "integer", "Line in that file, from 1"),
    Column("problem", "varchar", "Why the line is malformed, if it is"),
)
_ROUTE_COLUMNS = (
    Column("country", "smallint", "CountryNum"),
    Column("state", "smallint", "StateNum, the survey's own numbering"),
    Column("route", "integer", "Route number within the state"),
)
RUN_PROTOCOL = Column("run_protocol", "integer", "RPID; 101 is the standard run")
YEAR = Column("year", "integer", "Year of the run")
OBSERVER_ID = Column("observer_id", "bigint", "ObsN, the observer's survey-wide number")
DATE = Column("date", "date", "Day of the run, where the release gives a valid one")
POSITION = (
    Column("latitude", "double", "Of the route's start, in degrees north"),
    Column("longitude", "double", "Of the route's start, in degrees east"),
)

BBS_ROUTE_ROWS = Step(
    name="bbs_route_rows",
    group="bbs",
    description="One row per line of the release's Routes file.",
    columns=(
        *_LINE_COLUMNS,
        *_ROUTE_COLUMNS,
        *POSITION,
        Column("is_water_route", "boolean", "RouteTypeID is 2"),
    ),
    key=(),
    inputs=(BBS_RELEASE,),
    build=_scan_routes,
)

BBS_RUN_ROWS = Step(
    name="bbs_run_rows",
    group="bbs",
    description="One row per line of the release's Weather file, which is its register of runs.",
    columns=(
        *_LINE_COLUMNS,
        *_ROUTE_COLUMNS,
        RUN_PROTOCOL,
        YEAR,
        OBSERVER_ID,
        Column("is_acceptable", "boolean", "RunType is 1"),
        DATE,
        Column("n_species", "integer", "TotalSpp, the number of species found on the run"),
    ),
    key=(),
    inputs=(BBS_RELEASE,),
    build=_scan_runs,
)

BBS_COUNT_ROWS = Step(
    name="bbs_count_rows",
    group="bbs",
    description="One row per line of the release's state files, or else of its 50-stop files.",
    columns=(
        *_LINE_COLUMNS,
        *_ROUTE_COLUMNS,
        RUN_PROTOCOL,
        YEAR,
        Column("aou", "integer", "The survey's number for the species or form"),
        Column("count", "integer", "Birds on the whole route; null on a malformed line"),
    ),
    key=(),
    inputs=(BBS_RELEASE,),
    build=_scan_counts,
)

BBS_MALFORMED_ROWS = Step(
    name="bbs_malformed_rows",
    group="bbs",
    description="One row per malformed line of the release.",
    columns=_LINE_COLUMNS,
    key=("file", "line_number"),
    dependencies=(BBS_ROUTE_ROWS, BBS_RUN_ROWS, BBS_COUNT_ROWS),
    is_published=True,
    may_be_empty=True,
)
