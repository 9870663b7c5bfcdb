"""Determines which regions and periods have enough data for a trend, and why others do not."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.periods import Period, clip_period
from birdint_models.results.regions import REGION, Membership, read_cells
from birdint_models.results.trend_settings import list_trend_periods

PERIOD_COLUMNS = ["start_year", "end_year"]
OUTSIDE_RANGE = "outside the species' range in this study"
NO_SURVEY = "no survey in the region in the period"
NO_DETECTION = "no detection in the region in the period"
SHORT_SPAN = "the region's surveys span under half of the period"


def get_data_years(posterior: xr.DataTree) -> Period:
    """Return the first and last year with a survey."""
    constants = posterior["constant_data"].dataset
    years = constants["year"].values[constants["year_has_data"].values > 0]
    return int(years[0]), int(years[-1])


def list_study_periods(posterior: xr.DataTree, periods: Iterable[Period]) -> list[Period]:
    years = posterior.attrs.get("study_years", posterior["posterior"].dataset["year"].values)
    return list_trend_periods((int(years[0]), int(years[-1])), periods)


def assess_trends(
    posterior: xr.DataTree, periods: Iterable[Period], membership: Membership
) -> pd.DataFrame:
    """Return one row per region and period, with a `reason` if its trend is omitted.

    A period that extends beyond the data is clipped. The unclipped period is then listed as
    omitted, for the whole range only.
    """
    data_years = get_data_years(posterior)
    reason = "the data span only {} to {}".format(*data_years)
    tables = []
    for requested_period in periods:
        if period := clip_period(requested_period, data_years):
            tables.append(_assess_period(posterior, period, membership))
        if period != requested_period:
            regions = (
                membership.names.query("region_type == 'range'") if period else membership.names
            )
            tables.append(
                regions.assign(
                    start_year=requested_period[0], end_year=requested_period[1], reason=reason
                )
            )
    return pd.concat(tables, ignore_index=True).drop_duplicates([*REGION, *PERIOD_COLUMNS])


def _assess_period(posterior: xr.DataTree, period: Period, membership: Membership) -> pd.DataFrame:
    region_index = pd.MultiIndex.from_frame(membership.names)
    member_cells = membership.cells.query("area_share > 0").set_index(REGION)
    surveyed_cells = member_cells[
        member_cells["cell_id"].isin(read_cells(posterior).query("has_data > 0")["cell_id"])
    ]
    failure_masks = {
        OUTSIDE_RANGE: ~region_index.isin(member_cells.index),
        NO_SURVEY: ~region_index.isin(surveyed_cells.index),
    }
    if (effort := membership.effort) is not None:
        effort_by_region = effort[effort["year"].between(*period)].groupby(REGION)
        year_span = (effort_by_region["year"].max() - effort_by_region["year"].min()).reindex(
            region_index
        )
        failure_masks[NO_SURVEY] |= year_span.isna().to_numpy()
        failure_masks[NO_DETECTION] = (
            effort_by_region["n_detections"].sum().reindex(region_index) == 0
        ).to_numpy()
        failure_masks[SHORT_SPAN] = (2 * year_span < period[1] - period[0]).to_numpy()
    reason = np.select(list(failure_masks.values()), list(failure_masks), None)  # type: ignore[call-overload]
    return membership.names.assign(start_year=period[0], end_year=period[1], reason=reason)
