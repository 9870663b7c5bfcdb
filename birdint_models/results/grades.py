"""A trend's class, as in TRIM, and its reliability, by the Canadian Wildlife Service's limits."""

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.periods import Period
from birdint_models.results.regions import REGION, Membership, read_cells

GRADES = ("low", "medium", "high")
# Could a fall of 30% or 50% in 20 years be detected? Widths of the interval, in % a year.
HIGH_PRECISION_WIDTH, MEDIUM_PRECISION_WIDTH = 3.535, 6.813
GRADE_LIMITS = {"period_coverage": (0.25, 0.5), "local_data_share": (0.75, 0.9)}  # medium, high
STEEP_TREND = 5.0  # % a year
BLOCK_SIZE_M = 111_000  # about a degree, whatever the study's own cells


def classify_trends(trends: pd.DataFrame) -> np.ndarray:
    lower, upper = trends["q025"], trends["q975"]
    conditions = {
        "steep decline": upper < -STEEP_TREND,
        "moderate decline": upper < 0,
        "strong increase": lower > STEEP_TREND,
        "moderate increase": lower > 0,
        "stable": (lower >= -STEEP_TREND) & (upper <= STEEP_TREND),
    }
    return np.select(list(conditions.values()), list(conditions), "uncertain")


def grade_trends(trends: pd.DataFrame) -> pd.DataFrame:
    """Add `trend_class`, a grade for each part of reliability, and their worst."""
    width = trends["q975"] - trends["q025"]
    ranks = pd.DataFrame(
        {"precision_grade": 0 + (width <= MEDIUM_PRECISION_WIDTH) + (width < HIGH_PRECISION_WIDTH)}
    )
    for name, (column, (medium, high)) in zip(
        ("coverage_grade", "local_data_grade"), GRADE_LIMITS.items(), strict=True
    ):
        shares = trends[column]
        ranks[name] = (0 + (shares >= medium) + (shares > high)).where(shares.notna())
    ranks["reliability"] = ranks.min(axis=1, skipna=False)
    grades = {name: values.map(dict(enumerate(GRADES))) for name, values in ranks.items()}
    return trends.assign(trend_class=classify_trends(trends), **grades)


def measure_data_shares(
    posterior: xr.DataTree, membership: Membership, period: Period
) -> pd.DataFrame:
    """By region, the columns of `GRADE_LIMITS`. They are null for a posterior without `effort`."""
    if "effort" not in posterior:
        return membership.names.assign(**dict.fromkeys(GRADE_LIMITS, np.nan))
    cells = read_cells(posterior).set_index("cell_id")
    effort = posterior["effort"].to_dataset().to_dataframe()
    members = membership.cells[[*REGION, "cell_id", "area_share"]].merge(
        cells[["bcr", "area_km2", "has_data"]].assign(
            covered_share=_compute_covered_shares(cells, effort[effort["year"].between(*period)]),
            first_year=effort[effort["n_detections"] > 0].groupby("cell_id")["year"].min(),
        ),
        on="cell_id",
    )
    area = members["area_share"] * members["area_km2"]
    # A region's part of a BCR stands for the agencies' strata. One without a detection is not used.
    first_year = members.groupby([*REGION, "bcr"])["first_year"].transform("min")
    local_share = ((period[1] + 1 - first_year) / (period[1] + 1 - period[0])).clip(0, 1)
    indexed_area = area.where((members["has_data"] > 0) & first_year.notna())
    sums = members[REGION].assign(
        area=area,
        covered=area * members["covered_share"],
        indexed_area=indexed_area,
        local=indexed_area * local_share,
    )
    sums = sums.groupby(REGION).sum()
    shares = sums["covered"] / sums["area"], (sums["local"] / sums["indexed_area"]).fillna(0)
    return pd.DataFrame(dict(zip(GRADE_LIMITS, shares, strict=True))).clip(0, 1).reset_index()


def _compute_covered_shares(cells: pd.DataFrame, effort: pd.DataFrame) -> pd.Series:
    """Of each unit's area, in blocks with a survey."""
    position = ["x_m", "y_m"]
    centres = cells.loc[effort["cell_id"], position].set_axis(effort.index)
    surveyed = (effort[position].fillna(centres) // BLOCK_SIZE_M).assign(cell_id=effort["cell_id"])
    is_centre_covered = pd.MultiIndex.from_frame(cells[position] // BLOCK_SIZE_M).isin(
        pd.MultiIndex.from_frame(surveyed[position])
    )
    n_blocks = surveyed.drop_duplicates()["cell_id"].value_counts().reindex(cells.index).fillna(0)
    block_share = (BLOCK_SIZE_M / 1000) ** 2 / cells["area_km2"]
    return (np.maximum(n_blocks, is_centre_covered) * block_share).clip(upper=1)
