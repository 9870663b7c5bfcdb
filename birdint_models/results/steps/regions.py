"""Steps that relate the range, its BCRs and the user's polygons to cells and surveys."""

from birdint_models.engine.step import BuildContext, Column, PartitionContext, Step
from birdint_models.geography.study_area import read_region_layers, read_study_bcrs
from birdint_models.inputs import BCR_POLYGONS, STRATA, STUDY_AREA, TREND_POLYGONS
from birdint_models.ranges.model_rows import MODEL_ROWS
from birdint_models.ranges.spatial_units import (
    AREA_SHARE,
    SPATIAL_UNITS,
    SURVEY_POSITIONS,
)
from birdint_models.ranges.steps import RANGE_BCR_CELLS, RANGE_CELLS
from birdint_models.results.columns import CELL_ID, REGION, declare_count_column
from birdint_models.results.steps.fits import declare_result_step
from birdint_models.sources.bbs.steps import BBS_RUNS
from birdint_models.sources.ebird.steps import POSITION_COLUMNS
from birdint_models.sources.registry import SURVEYS

OUTLINE_TOLERANCE_M = 2000
POLYGON_INPUTS = (TREND_POLYGONS, STUDY_AREA, STRATA)


def _has_polygons(partition: PartitionContext) -> bool:
    settings = partition.settings
    return bool(settings.trends.regions or settings.data.states or settings.study.strata)


def _build_polygon_cells(build: BuildContext) -> None:
    import pandas as pd

    from birdint_models.geography.spatial_units import parse_outlines
    from birdint_models.results.regions import overlay_cells

    settings, units = build.partition.settings, build.read_table(SPATIAL_UNITS)
    layers = (rows.assign(region_type=name) for name, rows in read_region_layers(settings).items())
    build.write_frame(overlay_cells(pd.concat(layers), units["cell_id"], parse_outlines(units)))


def _build_polygon_positions(build: BuildContext) -> None:
    import pandas as pd

    from birdint_models.ranges.bcr_assignment import match_positions

    positions, tables = build.read_table(SURVEY_POSITIONS), []
    for region_type, layer in read_region_layers(build.partition.settings).items():
        shape_index, point_index = match_positions(build, layer.geometry.to_numpy(), positions)
        regions = layer["region"].to_numpy()[shape_index]
        tables.append(positions.iloc[point_index].assign(region_type=region_type, region=regions))
    build.write_frame(pd.concat(tables).drop_duplicates())


def _build_region_outlines(build: BuildContext) -> None:
    import pandas as pd

    settings = build.partition.settings
    layers = {"bcr": read_study_bcrs(settings).rename(columns={"bcr_name": "region"})}
    layers |= read_region_layers(settings)
    outlines = (
        pd.DataFrame(
            {
                "region_type": name,
                "region": layer["region"].astype(str),
                "outline_wkt": layer.simplify(OUTLINE_TOLERANCE_M).to_wkt(rounding_precision=0),
            }
        )
        for name, layer in layers.items()
    )
    build.write_frame(pd.concat(outlines))


def _build_region_effort(build: BuildContext) -> None:
    selects = (SURVEYS[n].select_with_source(f"from {s.name}") for n, s in MODEL_ROWS.items())
    build.create_union("model_rows", selects)
    build.write_sql()


POLYGON_CELLS = Step(
    name="polygon_cells",
    group="results",
    description="One row per state, stratum or trend polygon, and grid cell that it overlaps.",
    columns=(*REGION, CELL_ID, AREA_SHARE),
    key=("region_type", "region", "cell_id"),
    dependencies=(SPATIAL_UNITS,),
    may_be_empty=True,
    inputs=POLYGON_INPUTS,
    applies=_has_polygons,
    build=_build_polygon_cells,
)

POLYGON_POSITIONS = Step(
    name="polygon_positions",
    group="results",
    description="One row per state, stratum or trend polygon, and survey position in it.",
    columns=(*REGION, *POSITION_COLUMNS),
    key=("region_type", "region", "latitude", "longitude"),
    dependencies=(SURVEY_POSITIONS, BBS_RUNS),
    may_be_empty=True,
    is_private=True,
    inputs=POLYGON_INPUTS,
    applies=_has_polygons,
    build=_build_polygon_positions,
)

REGION_OUTLINES = Step(
    name="region_outlines",
    group="results",
    description="One row per BCR, state, stratum or trend polygon: its outline in the study area.",
    columns=(*REGION, Column("outline_wkt", "varchar", "In ESRI:102008, simplified to 2 km")),
    key=("region_type", "region"),
    is_published=True,
    inputs=(BCR_POLYGONS, *POLYGON_INPUTS),
    build=_build_region_outlines,
)

REGION_CELLS = declare_result_step(
    "region_cells",
    "One row per species, region and cell of the range that the region overlaps.",
    key=(*REGION, CELL_ID),
    values=(AREA_SHARE,),
    dependencies=(RANGE_CELLS, RANGE_BCR_CELLS, POLYGON_CELLS),
)

REGION_EFFORT = Step(
    name="region_effort",
    group="results",
    description="One row per region, source, year and route: the surveys in the region itself "
    "that the models are given.",
    columns=(
        *REGION,
        Column("source", "varchar", "The survey"),
        Column("year", "integer", "The year"),
        Column("route_id", "varchar", "Null for eBird"),
        declare_count_column("n_surveys", "Runs or checklists"),
        declare_count_column("n_detections", "Those that recorded the species"),
        Column("n_birds", "bigint", "Their total count"),
    ),
    key=("region_type", "region", "source", "year", "route_id"),
    dependencies=(*MODEL_ROWS.values(), SURVEY_POSITIONS, POLYGON_POSITIONS),
    build=_build_region_effort,
    per_species=True,
    may_be_empty=True,
)
