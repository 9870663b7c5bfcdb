"""Steps that compare the precision of the two models, as Schindler et al. do."""

from birdint_models.engine.step import BuildContext, Column
from birdint_models.model.steps import BBS_FIT, JOINT_FIT
from birdint_models.ranges.species_ranges import SPECIES_RANGES
from birdint_models.results.columns import (
    BOTH_CONVERGED,
    CELL_ID,
    CELL_PARAMETER,
    GAMMA_YEAR,
    declare_count_column,
    declare_share_column,
)
from birdint_models.results.steps.fits import CELL_ESTIMATES, FITS, declare_result_step, has_draws

SHARE_IMPROVED = declare_share_column(
    "share_improved", "Share of the estimates whose joint CV is the lower"
)


def _build_precision_gain(build: BuildContext) -> None:
    from birdint_models.model.posterior import open_posterior
    from birdint_models.results.precision import compare_precision

    if not all(has_draws(build, step) for step in FITS):
        return build.write_empty()
    with (
        open_posterior(build.partition.get_path(BBS_FIT, ".nc")) as bbs,
        open_posterior(build.partition.get_path(JOINT_FIT, ".nc")) as joint,
    ):
        table = compare_precision(bbs, joint).assign(species=build.partition.species.name)
    build.write_empty() if table.empty else build.write_frame(table)


PRECISION_GAIN = declare_result_step(
    "precision_gain",
    "One row per species and parameter: how much the joint model narrows the intervals of the "
    "cells with eBird checklists.",
    key=(Column("parameter", "varchar", "`mean_abundance` or `beta`"),),
    values=(
        declare_count_column("n_cells", "Cells with a checklist that the joint model was given"),
        Column(
            "narrowing_pct",
            "double",
            "100 times (1 less the geometric mean of joint CV over BBS CV); negative if wider",
        ),
        Column("narrowing_mcse", "double", "Its Monte Carlo standard error, in points"),
        SHARE_IMPROVED,
        BOTH_CONVERGED,
    ),
    dependencies=FITS,
    build=_build_precision_gain,
)

CV_COMPARISON = declare_result_step(
    "cv_comparison",
    "One row per species, parameter and cell, and per year for gamma: the two models' CVs.",
    key=(CELL_PARAMETER, CELL_ID, GAMMA_YEAR),
    values=(
        Column("cv_bbs", "double", "CV from the BBS-only model", "cv_bbs >= 0"),
        Column("cv_joint", "double", "CV from the joint model", "cv_joint >= 0"),
        Column("cv_difference", "double", "BBS minus joint: positive where joint is more precise"),
        Column("has_routes", "boolean", "The cell has a BBS route"),
        BOTH_CONVERGED,
    ),
    dependencies=(CELL_ESTIMATES,),
)

CV_SUMMARY = declare_result_step(
    "cv_summary",
    "One row per species and parameter: how often the joint model is the more precise.",
    key=(CELL_PARAMETER,),
    values=(
        SHARE_IMPROVED,
        declare_share_column(
            "share_improved_with_routes", "The same, among cells that have a BBS route"
        ),
        Column("median_cv_bbs", "double", "Median CV from the BBS-only model"),
        Column("median_cv_joint", "double", "Median CV from the joint model"),
        declare_count_column("n_cells", "Cells in the range"),
        BOTH_CONVERGED,
    ),
    dependencies=(CV_COMPARISON,),
)

CV_QUARTILES = declare_result_step(
    "cv_quartiles",
    "One row per species, parameter, cell property and its quartile: the gain in precision.",
    key=(
        CELL_PARAMETER,
        Column(
            "grouped_by",
            "varchar",
            "`abundance` (joint model), `edge_distance_km`, `n_routes` or `n_checklists`",
        ),
        Column(
            "quartile",
            "integer",
            "1 (lowest) to 4. Tied cells stay together, so a quartile can be missing",
            "quartile between 1 and 4",
        ),
    ),
    values=(
        Column("lowest", "double", "Lowest value of the property in the quartile"),
        Column("highest", "double", "Highest value of the property", "highest >= lowest"),
        declare_count_column("n_cells", "Cells in the quartile"),
        *(
            Column(f"difference_{name}", "double", f"{statistic} of the cells' `cv_difference`")
            for name, statistic in {
                "mean": "Mean",
                "q05": "5% quantile",
                "q25": "25% quantile",
                "q50": "Median",
                "q75": "75% quantile",
                "q95": "95% quantile",
            }.items()
        ),
        SHARE_IMPROVED,
        BOTH_CONVERGED,
    ),
    dependencies=(CV_COMPARISON, CELL_ESTIMATES, SPECIES_RANGES),
)

EFFORT_CORRELATION = declare_result_step(
    "effort_correlation",
    "One row per species: whether cells with many BBS routes also have many eBird checklists.",
    key=(),
    values=(
        declare_count_column("n_cells", "Cells in the range"),
        Column("correlation", "double", "Pearson's r; null if either count is the same everywhere"),
    ),
    dependencies=(SPECIES_RANGES,),
)
