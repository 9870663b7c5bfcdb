"""Declares the covariates' values in each spatial unit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from birdint_models.engine.step import BuildContext, Column, Input, PartitionContext, Step
from birdint_models.inputs import CELL_SIZE, STRATA, STUDY_YEARS
from birdint_models.io.checksums import compute_signatures
from birdint_models.ranges.spatial_units import BCR_CELLS, CELL_ID, GRID_CELLS, SPATIAL_UNITS
from birdint_models.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from birdint_models.geography.spatial_units import ShapeArray


def _identify_covariates(partition: PartitionContext) -> Mapping[str, object]:
    return {
        "covariate_files": {
            name: (each.model_dump(exclude={"file", "on", "credit"}), compute_signatures(each.file))
            for name, each in partition.settings.covariates.items()
        }
    }


def tabulate_covariates(
    settings: Settings,
    units: pd.DataFrame,
    shapes: ShapeArray,
    bcr_cells: pd.DataFrame,
    is_one_year: bool = False,
) -> pd.DataFrame:
    """The rows of `UNIT_COVARIATES`. `is_one_year` is as in `summarise_covariate`."""
    import pandas as pd

    from birdint_models.geography.covariates import ALL_YEARS, summarise_covariate
    from birdint_models.geography.study_units import create_unit_locator

    shares = bcr_cells.groupby("cell_id")["area_share"].sum().clip(upper=1)
    units = units.assign(area_share=shares.reindex(units["cell_id"], fill_value=0).to_numpy())
    locate_units = create_unit_locator(settings)
    table = pd.concat(
        summarise_covariate(
            name, options, units, shapes, settings.study.years, locate_units, is_one_year
        )
        .melt(var_name="year", ignore_index=False)
        .assign(covariate=name)
        for name, options in settings.covariates.items()
    )
    return table.assign(year=table["year"].astype("Int64").replace(ALL_YEARS, None)).reset_index()


def _build_unit_covariates(build: BuildContext) -> None:
    from birdint_models.geography.spatial_units import parse_outlines

    units, shapes = build.read_table(GRID_CELLS), parse_outlines(build.read_table(SPATIAL_UNITS))
    settings, bcr_cells = build.partition.settings, build.read_table(BCR_CELLS)
    build.write_frame(tabulate_covariates(settings, units, shapes, bcr_cells))


COVARIATE_FILES = Input(
    "covariate_files", "The files under `[covariates]`.", _identify_covariates, is_file=True
)
COVARIATE_TERMS = Input(
    "covariate_terms",
    "What each covariate acts `on`.",
    lambda partition: {"on": {n: each.on for n, each in partition.settings.covariates.items()}},
)

UNIT_COVARIATES = Step(
    name="unit_covariates",
    group="geography",
    description="One row per covariate and unit, and per year if the covariate has years.",
    columns=(
        Column("covariate", "varchar", "Its name in the settings"),
        CELL_ID,
        Column("year", "integer", "Null for a covariate that does not change"),
        Column("value", "double", "Mean over the unit, or the share of it in `classes`"),
    ),
    key=("covariate", "cell_id", "year"),
    dependencies=(GRID_CELLS, SPATIAL_UNITS, BCR_CELLS),
    is_published=True,
    inputs=(COVARIATE_FILES, STUDY_YEARS, CELL_SIZE, STRATA),
    applies=lambda partition: bool(partition.settings.covariates),
    build=_build_unit_covariates,
)
