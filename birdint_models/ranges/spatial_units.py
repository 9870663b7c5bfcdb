"""Declares the spatial units on which abundance is estimated, and the grid that defines them."""

from birdint_models.engine.step import BuildContext, Column, PartitionContext, Step
from birdint_models.inputs import BCR_POLYGONS, CELL_SIZE, RANGE_RULES, STRATA, STUDY_AREA
from birdint_models.sources.bbs.staging import BBS_ROUTE_ROWS
from birdint_models.sources.ebird.steps import POSITION_COLUMNS
from birdint_models.sources.registry import SURVEYS


def describe_position_filter(partition: PartitionContext) -> str:
    """The audit's text for a survey whose position is in `SURVEY_POSITIONS`."""
    return "in the study area" if partition.settings.study.has_own_area else "in or near a region"


def _build_grid(build: BuildContext) -> None:
    from birdint_models.ranges.bcr_assignment import build_grid

    build_grid(build)


def _build_survey_positions(build: BuildContext) -> None:
    from birdint_models.ranges.bcr_assignment import build_survey_positions

    build_survey_positions(build)


def _build_spatial_units(build: BuildContext) -> None:
    from birdint_models.ranges.bcr_assignment import build_spatial_units

    build_spatial_units(build)


def _build_bcr_cells(build: BuildContext) -> None:
    from birdint_models.ranges.bcr_assignment import build_bcr_cells

    build_bcr_cells(build)


CELL_ID = Column(
    "cell_id",
    "bigint",
    "Column and row of the cell, each plus 500,000, in 6 digits; strata are numbered from 1",
)
UNIT_NAME = Column("unit_name", "varchar", "The name of a polygon of `study.strata`; else null")
STRATUM_OUTLINE = Column("stratum_wkt", "varchar", "That polygon on ESRI:102008, simplified")


CENTRE_COLUMNS = (
    Column("x_m", "double", "Centre, in metres east on ESRI:102008"),
    Column("y_m", "double", "Centre, in metres north on ESRI:102008"),
)


BCR = (
    Column("bcr", "integer", "Number of the Bird Conservation Region"),
    Column("bcr_name", "varchar", "That number, or the region's id where it is not a number"),
)


AREA_SHARE = Column(
    "area_share",
    "double",
    "Share of the cell's area that lies in the region",
    "area_share between 0 and 1",
)


AREA = Column("area_km2", "double", "Area of the unit", "area_km2 > 0")
NEIGHBOUR_IDS = Column(
    "neighbour_ids", "bigint[]", "The units that share an edge or a corner with it"
)

SURVEY_POSITIONS = Step(
    name="survey_positions",
    group="geography",
    description="One row per position of a survey that lies in the study area and in a "
    "region, or offshore from them.",
    columns=(
        *POSITION_COLUMNS,
        CELL_ID,
        BCR[1],
        Column("snap_distance_km", "double", "From the position to its BCR; 0 inside it"),
    ),
    key=("latitude", "longitude"),
    dependencies=(BBS_ROUTE_ROWS, *(survey.visits for survey in SURVEYS.values())),
    is_private=True,
    inputs=(BCR_POLYGONS, RANGE_RULES, STUDY_AREA, STRATA),
    build=_build_survey_positions,
)


GRID_CELLS = Step(
    name="grid_cells",
    group="geography",
    description="One row per grid cell that overlaps a region in the study area, or was surveyed "
    "and lies near one; or per polygon of `study.strata`.",
    columns=(
        CELL_ID,
        *CENTRE_COLUMNS,
        Column("latitude", "double", "Centre, in degrees north"),
        Column("longitude", "double", "Centre, in degrees east"),
        *BCR,
        Column("snap_distance_km", "double", "From the centre to its BCR; 0 inside it"),
        UNIT_NAME,
    ),
    key=("cell_id",),
    dependencies=(SURVEY_POSITIONS,),
    is_published=True,
    inputs=(BCR_POLYGONS, CELL_SIZE, STUDY_AREA, STRATA),
    build=_build_grid,
)


SPATIAL_UNITS = Step(
    name="spatial_units",
    group="geography",
    description="One row per unit of estimation, with its shape, area and neighbours.",
    columns=(
        CELL_ID,
        *BCR,
        *CENTRE_COLUMNS,
        AREA,
        NEIGHBOUR_IDS,
        Column("outline_wkt", "varchar", "On ESRI:102008"),
        UNIT_NAME,
        STRATUM_OUTLINE,
    ),
    key=("cell_id",),
    dependencies=(GRID_CELLS,),
    inputs=(CELL_SIZE, STRATA),
    build=_build_spatial_units,
)

BCR_CELLS = Step(
    name="bcr_cells",
    group="geography",
    description="One row per BCR and grid cell that it overlaps.",
    columns=(*BCR, CELL_ID, AREA_SHARE),
    key=("bcr", "cell_id"),
    dependencies=(SPATIAL_UNITS,),
    inputs=(BCR_POLYGONS, STUDY_AREA),
    build=_build_bcr_cells,
)
