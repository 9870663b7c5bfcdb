"""Declares the BCRs and spatial units of each species' range."""

from birdint_models.engine.step import SPECIES, BuildContext, Column, Step
from birdint_models.inputs import RANGE_RULES, SPECIES_RANGE_OPTIONS
from birdint_models.ranges.spatial_units import (
    AREA,
    AREA_SHARE,
    BCR,
    BCR_CELLS,
    CELL_ID,
    CENTRE_COLUMNS,
    NEIGHBOUR_IDS,
    SPATIAL_UNITS,
    STRATUM_OUTLINE,
    SURVEY_POSITIONS,
)
from birdint_models.sources.ebird.steps import EBIRD_EXCLUDED_CHECKLISTS
from birdint_models.sources.registry import SURVEYS


def _build_range_bcrs(build: BuildContext) -> None:
    surveys = (survey for survey in SURVEYS.values() if survey.applies(build.partition))
    build.create_union("occurrences", [survey.select_occurrences() for survey in surveys])
    build.write_sql()


RANGE_BCRS = Step(
    name="range_bcrs",
    group="geography",
    description="One row per species and BCR that has a detection or that the settings name, "
    "with the reason why it is in or out of the range.",
    columns=(
        SPECIES,
        *BCR,
        Column("n_surveyed", "integer", "Cells and years with a survey of any source"),
        Column(
            "n_occurrences", "integer", "Of those, with a detection", "n_occurrences <= n_surveyed"
        ),
        Column("n_detections", "integer", "Runs and checklists with the species"),
        Column("is_in_range", "boolean", "Whether the models use the BCR"),
        Column("reason", "varchar", "detected, vagrant, included or excluded"),
    ),
    key=("bcr",),
    dependencies=(
        SPATIAL_UNITS,
        SURVEY_POSITIONS,
        EBIRD_EXCLUDED_CHECKLISTS,
        *(step for survey in SURVEYS.values() for step in (survey.visits, survey.counts)),
    ),
    per_species=True,
    is_published=True,
    may_be_empty=True,
    inputs=(RANGE_RULES, SPECIES_RANGE_OPTIONS, *(i for s in SURVEYS.values() for i in s.inputs)),
    build=_build_range_bcrs,
)

RANGE_CELLS = Step(
    name="range_cells",
    group="geography",
    description="One row per grid cell in the species' range. Both models use these cells.",
    columns=(CELL_ID, *BCR, *CENTRE_COLUMNS, AREA, NEIGHBOUR_IDS, AREA_SHARE, STRATUM_OUTLINE),
    key=("cell_id",),
    dependencies=(SPATIAL_UNITS, BCR_CELLS, RANGE_BCRS),
    per_species=True,
    may_be_empty=True,
)

RANGE_BCR_CELLS = Step(
    name="range_bcr_cells",
    group="geography",
    description="One row per BCR of the species' range and cell of the range that it overlaps.",
    columns=BCR_CELLS.columns,
    key=BCR_CELLS.key,
    dependencies=(BCR_CELLS, RANGE_BCRS, RANGE_CELLS),
    per_species=True,
    may_be_empty=True,
)
