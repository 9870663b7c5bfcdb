"""Declares each species' range, with the survey effort per cell."""

from birdint_models.engine.step import SPECIES, BuildContext, Column, Step
from birdint_models.ranges.ebird_subsampling import EBIRD_MODEL_ROWS
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.ranges.spatial_units import CELL_ID, SPATIAL_UNITS, STRATUM_OUTLINE, UNIT_NAME
from birdint_models.ranges.steps import RANGE_CELLS


def _build_species_ranges(build: BuildContext) -> None:
    from birdint_models.geography.spatial_units import compute_edge_distances_km, parse_outlines

    cells = build.execute_query("int_range_effort").df()
    if cells.empty:
        return build.write_empty()
    distances_km = compute_edge_distances_km(parse_outlines(cells))
    build.write_frame(cells.assign(edge_distance_km=distances_km))


SPECIES_RANGES = Step(
    name="species_ranges",
    group="geography",
    description="One row per species and grid cell in its range.",
    columns=(
        SPECIES,
        CELL_ID,
        Column(
            "edge_distance_km",
            "double",
            "From the cell's centre to the outline of the range's cells",
            "edge_distance_km > 0",
        ),
        Column("n_routes", "integer", "BBS routes with a run given to the model"),
        Column("n_checklists", "integer", "eBird checklists given to the model"),
        UNIT_NAME,
        STRATUM_OUTLINE,
    ),
    key=("cell_id",),
    dependencies=(SPATIAL_UNITS, RANGE_CELLS, BBS_COUNTS, EBIRD_MODEL_ROWS),
    per_species=True,
    is_published=True,
    may_be_empty=True,
    build=_build_species_ranges,
)
