"""Steps that compute annual indices and trends for the range, its BCRs and user polygons."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from birdint_models.engine.step import BuildContext, Column
from birdint_models.inputs import BBS_RELEASE, SPECIES_GENERATION, TREND_PERIODS
from birdint_models.model.steps import BBS_FIT, JOINT_FIT
from birdint_models.periods import Period
from birdint_models.results.columns import (
    BOTH_CONVERGED,
    CONVERGED,
    INTERVAL,
    MODEL,
    REGION,
    declare_count_column,
    declare_share_column,
)
from birdint_models.results.species_tables import read_generation_years
from birdint_models.results.steps.fits import (
    FITS,
    declare_result_step,
    summarise_fits,
    write_summaries,
)
from birdint_models.results.steps.regions import REGION_CELLS, REGION_EFFORT, REGION_OUTLINES
from birdint_models.results.trend_settings import select_last_ten_years, select_three_generations

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from birdint_models.results.regions import Membership

MIN_DETECTIONS = 30  # below this, a region's trend is dominated by the range-wide trend
MIN_COVERAGE = 0.25
THIN_DATA_DESCRIPTION = (
    f"fewer than {MIN_DETECTIONS} detections, or coverage under {MIN_COVERAGE:.0%}"
)

PERIOD_COLUMNS = (
    Column("start_year", "integer", "First year of the period"),
    Column("end_year", "integer", "Last year of the period", "end_year > start_year"),
)
EFFORT_COLUMNS = (
    declare_count_column("n_routes", "BBS routes run at that time in the region itself"),
    declare_count_column("n_checklists", "eBird checklists given to the model, likewise"),
    declare_count_column(
        "n_sgs_routes", "Singing-ground Survey routes given to the model, likewise"
    ),
    declare_count_column(
        "n_detections", "Runs and checklists among those that recorded the species"
    ),
    declare_count_column(
        "n_cells", "Cells with data in any year of the study, which the index is taken over"
    ),
    declare_share_column("coverage", "Those cells' share of the region's area within the range"),
)


def read_membership(build: BuildContext, posterior: xr.DataTree) -> Membership:
    from birdint_models.results.regions import Membership

    effort = build.read_table(REGION_EFFORT)
    if posterior.attrs["model"] == "bbs":
        effort = effort[effort["source"] == "bbs"]
    return Membership(
        build.execute_query("int_region_names").df(), build.read_table(REGION_CELLS), effort
    )


def _write_with_effort(
    build: BuildContext, summarise_fit: Callable[[xr.DataTree], pd.DataFrame]
) -> None:
    estimates = summarise_fits(build, summarise_fit)
    if estimates is None:
        return build.write_empty()
    build.connection.register("regional_estimates", estimates)
    build.write_sql(
        "int_regional_estimates_with_effort",
        min_detections=MIN_DETECTIONS,
        min_coverage=MIN_COVERAGE,
    )


def _build_annual_indices(build: BuildContext) -> None:
    from birdint_models.results.trends import index_table

    def summarise_fit(posterior: xr.DataTree) -> pd.DataFrame:
        indices = index_table(posterior, read_membership(build, posterior))
        return indices.assign(start_year=indices["year"], end_year=indices["year"])

    _write_with_effort(build, summarise_fit)


def _select_standard_periods(
    build: BuildContext, posterior: xr.DataTree
) -> dict[str, Period | None]:
    """By the column that marks them."""
    from birdint_models.results.trend_eligibility import get_data_years

    years = get_data_years(posterior)
    generation_years = read_generation_years(build.partition.settings, build.partition.species)
    return {
        "is_whole_study": years,
        "is_last_ten_years": select_last_ten_years(years) if years[1] - years[0] >= 10 else None,
        "is_three_generations": select_three_generations(years, generation_years)
        if generation_years
        else None,
    }


def _list_periods(build: BuildContext, standard: dict[str, Period | None]) -> list[Period]:
    return [*build.partition.settings.trends.periods, *filter(None, standard.values())]


def _build_regional_trends(build: BuildContext) -> None:
    from birdint_models.results.trends import trend_table

    def summarise_fit(posterior: xr.DataTree) -> pd.DataFrame:
        standard = _select_standard_periods(build, posterior)
        periods = _list_periods(build, standard)
        trends = trend_table(posterior, periods, read_membership(build, posterior))
        spans = list(zip(trends["start_year"], trends["end_year"], strict=True))
        return trends.assign(**{n: [span == p for span in spans] for n, p in standard.items()})

    _write_with_effort(build, summarise_fit)


def _build_rolling_trends(build: BuildContext) -> None:
    from birdint_models.results.regions import Membership
    from birdint_models.results.trend_eligibility import get_data_years
    from birdint_models.results.trends import trend_table

    def summarise_fit(posterior: xr.DataTree) -> pd.DataFrame:
        first, last = get_data_years(posterior)
        periods = [(start, start + 10) for start in range(first, last - 9)]
        tables: Any = read_membership(build, posterior)
        membership = Membership(*(table[table["region_type"] == "range"] for table in tables))
        return trend_table(posterior, periods, membership).query("end_year - start_year == 10")

    write_summaries(build, summarise_fit)


def _build_omitted_trends(build: BuildContext) -> None:
    from birdint_models.results.trends import list_omitted_trends

    def summarise_fit(posterior: xr.DataTree) -> pd.DataFrame:
        periods = _list_periods(build, _select_standard_periods(build, posterior))
        return list_omitted_trends(posterior, periods, read_membership(build, posterior))

    write_summaries(build, summarise_fit)


def _build_trend_agreement(build: BuildContext) -> None:
    from birdint_models.model.posterior import open_posterior
    from birdint_models.results.regions import read_cells
    from birdint_models.results.trends import trend_table

    trends = build.read_table(REGIONAL_TRENDS)
    if trends["model"].nunique() < 2:
        return build.write_empty()
    periods = trends.query("model == 'bbs'")[["start_year", "end_year"]].drop_duplicates()
    with open_posterior(build.partition.get_path(BBS_FIT, ".nc")) as posterior:
        bbs_cells = read_cells(posterior).query("has_data > 0")[["cell_id"]]
    with open_posterior(build.partition.get_path(JOINT_FIT, ".nc")) as posterior:
        membership = read_membership(build, posterior)
        membership = membership._replace(cells=membership.cells.merge(bbs_cells))
        joint_trends = trend_table(posterior, periods.to_numpy(), membership)
    build.connection.register("joint_trends", joint_trends)
    build.write_sql()


def _declare_change_columns(prefix: str, description: str) -> tuple[Column, ...]:
    return (
        Column(
            f"{prefix}_pct",
            "double",
            f"{description}, in %: posterior median",
            f"{prefix}_pct >= -100",
        ),
        Column(f"{prefix}_q025", "double", "Lower end of its 95% interval"),
        Column(f"{prefix}_q975", "double", "Upper end of its 95% interval"),
    )


REGIONAL_DEPENDENCIES = (*FITS, REGION_CELLS, REGION_EFFORT, REGION_OUTLINES)

TREND_COLUMNS = (
    Column(
        "trend_pct_per_year",
        "double",
        "Least-squares slope of the log index, in % a year: posterior median",
        "trend_pct_per_year between q025 and q975",
    ),
    INTERVAL[0],
    INTERVAL[2],
    declare_share_column("p_decline", "Probability that the trend is negative"),
    *_declare_change_columns("change", "Total change over the period at that trend"),
    declare_share_column(
        "p_decline_30", "Probability that the total change is a decline of 30% or more"
    ),
    declare_share_column(
        "p_decline_50", "Probability that the total change is a decline of 50% or more"
    ),
    *_declare_change_columns(
        "end_point_change", "Change from the first year's index to the last's"
    ),
    Column(
        "p_decline_faster",
        "double",
        "Probability of a decline, steeper than the trend of the period before; null "
        "without that many earlier years",
    ),
    Column(
        "trend_class",
        "varchar",
        "`steep decline`, `moderate decline`, `stable`, `uncertain`, `moderate increase` or "
        "`strong increase`",
    ),
)
SMOOTH_TREND_COLUMNS = (
    Column(
        "smooth_trend_pct_per_year",
        "double",
        "Mean yearly change of the smooth index from the first year to the last, in %: median",
    ),
    Column("smooth_trend_q025", "double", "Lower end of its 95% interval"),
    Column("smooth_trend_q975", "double", "Upper end of its 95% interval"),
    Column("smooth_trend_class", "varchar", "`trend_class` of that interval"),
)
STANDARD_PERIOD_COLUMNS = (
    Column("is_whole_study", "boolean", "The period is all the years with data"),
    Column("is_last_ten_years", "boolean", "It is the last ten yearly changes"),
)
GRADE_COLUMNS = (
    Column("reliability", "varchar", "`high`, `medium` or `low`: the worst of the three grades"),
    Column("precision_grade", "varchar", "From the width of the 95% interval"),
    Column("coverage_grade", "varchar", "From `period_coverage`"),
    Column("local_data_grade", "varchar", "From `local_data_share`"),
    Column(
        "period_coverage",
        "double",
        "Share of the range in the region that lies in 111 km blocks with a survey in the period",
    ),
    Column(
        "local_data_share",
        "double",
        "Share of area and years from the first detection in the region's part of each BCR on",
    ),
)

ANNUAL_INDICES = declare_result_step(
    "annual_indices",
    "One row per species, model, region with a detection and year: mean abundance per cell.",
    key=(MODEL, *REGION, Column("year", "integer", "The year")),
    values=(
        *INTERVAL,
        Column(
            "birds_per_route", "double", "Expected count on the region's routes: posterior median"
        ),
        Column("birds_per_route_q025", "double", "Lower end of its 95% interval"),
        Column("birds_per_route_q975", "double", "Upper end of its 95% interval"),
        Column("observed_mean", "double", "Mean count on the BBS runs in the region that year"),
        Column("has_data", "boolean", "False where the region had no survey that year, as in 2020"),
        *EFFORT_COLUMNS,
        CONVERGED,
        Column("smooth_index", "double", "The index without year effects: posterior median"),
        Column("smooth_index_q025", "double", "Lower end of its 95% interval"),
        Column("smooth_index_q975", "double", "Upper end of its 95% interval"),
    ),
    dependencies=REGIONAL_DEPENDENCIES,
    build=_build_annual_indices,
)

REGIONAL_TRENDS = declare_result_step(
    "regional_trends",
    "One row per species, model, region and period with data: the trend of the annual index.",
    key=(MODEL, *REGION, *PERIOD_COLUMNS),
    values=(
        *TREND_COLUMNS,
        *STANDARD_PERIOD_COLUMNS,
        *EFFORT_COLUMNS,
        Column("is_thin", "boolean", f"The region has {THIN_DATA_DESCRIPTION}"),
        CONVERGED,
        *GRADE_COLUMNS,
        Column(
            "is_three_generations",
            "boolean",
            "The period is three generations or ten years if longer, as far as the data reach",
        ),
        *SMOOTH_TREND_COLUMNS,
        Column("smooth_reliability", "varchar", "`reliability` of the smooth trend"),
        Column("smooth_precision_grade", "varchar", "`precision_grade` of the smooth trend"),
    ),
    dependencies=REGIONAL_DEPENDENCIES,
    inputs=(TREND_PERIODS, SPECIES_GENERATION, BBS_RELEASE),
    build=_build_regional_trends,
)

ROLLING_TRENDS = declare_result_step(
    "rolling_trends",
    "One row per species, model and span of ten yearly changes: the range's trend.",
    key=(MODEL, *PERIOD_COLUMNS),
    values=(*TREND_COLUMNS, CONVERGED, *SMOOTH_TREND_COLUMNS),
    dependencies=REGIONAL_DEPENDENCIES,
    applies=lambda partition: (
        partition.settings.study.years[1] - partition.settings.study.years[0] > 10
    ),
    build=_build_rolling_trends,
)

OMITTED_TRENDS = declare_result_step(
    "omitted_trends",
    "One row per species, model, region and period that gets no trend.",
    key=(MODEL, *REGION, *PERIOD_COLUMNS),
    values=(Column("reason", "varchar", "Why the data do not support one"),),
    dependencies=REGIONAL_DEPENDENCIES,
    inputs=REGIONAL_TRENDS.inputs,
    build=_build_omitted_trends,
)

TREND_AGREEMENT = declare_result_step(
    "trend_agreement",
    "One row per species, region and period that both models cover: whether their trends agree.",
    key=(*REGION, *PERIOD_COLUMNS),
    values=(
        Column("bbs_pct_per_year", "double", "The BBS-only trend"),
        Column(
            "joint_pct_per_year",
            "double",
            "The joint trend over the same cells: those with BBS data",
        ),
        Column("trends_disagree", "boolean", "True where `disagreement` gives a reason"),
        Column("disagreement", "varchar", "How they disagree; null where they do not"),
        BOTH_CONVERGED,
    ),
    dependencies=(REGIONAL_TRENDS, *REGIONAL_DEPENDENCIES),
    build=_build_trend_agreement,
)
