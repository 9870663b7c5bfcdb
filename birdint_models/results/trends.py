"""Annual indices and trends of regions, computed draw by draw."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.errors import InputError
from birdint_models.periods import Period, clip_period
from birdint_models.results.draws import (
    FloatArray,
    compute_quantiles,
    convert_to_percent,
    get_fit_columns,
)
from birdint_models.results.grades import grade_trends, measure_data_shares
from birdint_models.results.indices import compute_log_indices
from birdint_models.results.regions import REGION, Membership, Regions, resolve_regions
from birdint_models.results.trend_eligibility import (
    PERIOD_COLUMNS,
    SHORT_SPAN,
    assess_trends,
    get_data_years,
    list_study_periods,
)

BIRDS_PER_ROUTE_COLUMNS = ("birds_per_route_q025", "birds_per_route", "birds_per_route_q975")
SMOOTH_INDEX_COLUMNS = ("smooth_index_q025", "smooth_index", "smooth_index_q975")
SMOOTH_QUANTILE_COLUMNS = ("smooth_trend_q025", "smooth_trend_pct_per_year", "smooth_trend_q975")


def index_table(posterior: xr.DataTree, regions: Regions = None) -> pd.DataFrame:
    """One row per region with a detection and year: mean abundance per cell, with its interval."""
    membership, data_years = resolve_regions(posterior, regions), get_data_years(posterior)
    labels, log_index = compute_log_indices(posterior, membership)
    years = pd.DataFrame(
        {
            "year": posterior["posterior"].dataset["year"].values,
            "year_has_data": posterior["constant_data"].dataset["year_has_data"].values > 0,
        }
    )
    table = labels.merge(years, how="cross")
    table = table.assign(**compute_quantiles(log_index, np.exp), **get_fit_columns(posterior))
    smooth = compute_quantiles(compute_log_indices(posterior, membership, "smooth")[1], np.exp)
    table = table.assign(**dict(zip(SMOOTH_INDEX_COLUMNS, smooth.values(), strict=True)))
    table = table.merge(
        _tabulate_birds_per_route(posterior, membership, years[["year"]]), how="left"
    )
    return table[table["year"].between(*data_years)].merge(
        _list_indexed_regions(posterior, membership)
    )


def index_draws(posterior: xr.DataTree, regions: Regions = None) -> pd.DataFrame:
    """The draws behind `index_table`: a row for each, and a column per region and year."""
    membership, years = resolve_regions(posterior, regions), posterior["posterior"].dataset["year"]
    labels, log_index = compute_log_indices(posterior, membership)
    columns = labels[REGION].merge(pd.DataFrame({"year": years.values}), how="cross").reset_index()
    columns = columns[columns["year"].between(*get_data_years(posterior))]
    columns = columns.merge(_list_indexed_regions(posterior, membership)).set_index("index")
    values = np.exp(log_index.reshape(len(log_index), -1)[:, columns.index], dtype=float)
    draws = pd.DataFrame(values, columns=pd.MultiIndex.from_frame(columns))
    draws.attrs.update(get_fit_columns(posterior))
    return draws


def _list_indexed_regions(posterior: xr.DataTree, membership: Membership) -> pd.DataFrame:
    assessed = assess_trends(posterior, [get_data_years(posterior)], membership)
    return assessed[assessed["reason"].isna() | (assessed["reason"] == SHORT_SPAN)][REGION]


def _tabulate_birds_per_route(
    posterior: xr.DataTree, membership: Membership, years: pd.DataFrame
) -> pd.DataFrame:
    """Null for a posterior that was stored without `log_birds_per_route`."""
    if "log_birds_per_route" not in posterior["posterior"].data_vars:
        return years.assign(**dict.fromkeys(BIRDS_PER_ROUTE_COLUMNS, np.nan))
    labels, log_counts = compute_log_indices(posterior, membership, "per_route")
    quantiles = compute_quantiles(log_counts, np.exp).values()
    columns = dict(zip(BIRDS_PER_ROUTE_COLUMNS, quantiles, strict=True))
    return labels[REGION].merge(years, how="cross").assign(**columns)


def trend_table(
    posterior: xr.DataTree, periods: Iterable[Period] = (), regions: Regions = None
) -> pd.DataFrame:
    """One row per region and period with data, the whole study included."""
    years = posterior["posterior"].dataset["year"].values
    membership = resolve_regions(posterior, regions)
    assessed = assess_trends(posterior, list_study_periods(posterior, periods), membership)
    supported = assessed[assessed["reason"].isna()][[*REGION, *PERIOD_COLUMNS]]
    labels, log_index = compute_log_indices(posterior, membership)
    _, log_smooth = compute_log_indices(posterior, membership, "smooth")
    periods = [
        get_data_years(posterior),
        *supported[PERIOD_COLUMNS].itertuples(index=False, name=None),
    ]
    tables = [
        labels.join(summarise_trend(log_index, years, period))
        .join(_summarise_smooth_trend(log_smooth, years, period))
        .merge(measure_data_shares(posterior, membership, period), "left")
        for period in dict.fromkeys(periods)
    ]
    trends = grade_trends(pd.concat(tables).merge(supported))
    smooth = grade_trends(
        trends.assign(q025=trends["smooth_trend_q025"], q975=trends["smooth_trend_q975"])
    )
    smooth_grades = smooth[["trend_class", "reliability", "precision_grade"]].add_prefix("smooth_")
    return trends.join(smooth_grades).assign(**get_fit_columns(posterior))


def _summarise_smooth_trend(
    log_smooth: np.ndarray, years: np.ndarray, period: Period
) -> pd.DataFrame:
    """The mean yearly change from the first year to the last."""
    first, last = (log_smooth[..., year - years[0]] for year in period)
    quantiles = compute_quantiles(convert_to_percent((last - first) / (period[1] - period[0])))
    return pd.DataFrame(dict(zip(SMOOTH_QUANTILE_COLUMNS, quantiles.values(), strict=True)))


def summarise_trend(log_index: np.ndarray, years: np.ndarray, period: Period) -> pd.DataFrame:
    """One row per region of `log_index`, which is by draw, region and year."""
    start, end = period
    slope = compute_slope(log_index, years, period)
    trend = compute_quantiles(convert_to_percent(slope))
    change = convert_to_percent(slope * (end - start))
    end_to_end = convert_to_percent(
        log_index[..., end - years[0]] - log_index[..., start - years[0]]
    )
    p_faster: np.ndarray | float = np.nan
    if (earlier_start := 2 * start - end) >= years[0]:
        earlier_slope = compute_slope(log_index, years, (earlier_start, start))
        p_faster = (slope < np.minimum(earlier_slope, 0)).mean(axis=0)
    columns = {
        "start_year": start,
        "end_year": end,
        "trend_pct_per_year": trend["q50"],
        "q025": trend["q025"],
        "q975": trend["q975"],
        **_summarise_change("change", change),
        **_summarise_change("end_point_change", end_to_end),
        "p_decline": (slope < 0).mean(axis=0),
        "p_decline_30": (change <= -30).mean(axis=0),
        "p_decline_50": (change <= -50).mean(axis=0),
        "p_decline_faster": p_faster,
    }
    return pd.DataFrame(columns)


def list_omitted_trends(
    posterior: xr.DataTree, periods: Iterable[Period] = (), regions: Regions = None
) -> pd.DataFrame:
    """One row per region and period that `trend_table` leaves out, with the reason."""
    periods = list_study_periods(posterior, periods)
    assessed = assess_trends(posterior, periods, resolve_regions(posterior, regions))
    omitted = assessed.dropna(subset="reason", ignore_index=True)
    return omitted.assign(model=posterior.attrs["model"])


def trend_draws(
    posterior: xr.DataTree, period: Period | None = None, regions: Regions = None
) -> pd.DataFrame:
    """Trends in % a year, a row per draw and a column per region, for contrasts of your own."""
    years, (first, last) = posterior["posterior"].dataset["year"].values, get_data_years(posterior)
    requested = list_study_periods(posterior, [] if period is None else [period])[-1]
    if not (period := clip_period(requested, (first, last))):
        raise InputError(f"period {requested} has no trend: the data span only {first} to {last}.")
    membership = resolve_regions(posterior, regions)
    labels, log_index = compute_log_indices(posterior, membership)
    trends = convert_to_percent(compute_slope(log_index, years, period))
    draws = pd.DataFrame(trends, columns=pd.MultiIndex.from_frame(labels[REGION]))
    reasons = assess_trends(posterior, [period], membership).set_index(REGION)["reason"]
    draws = draws.loc[:, reasons.reindex(draws.columns).isna()]
    draws.attrs.update(get_fit_columns(posterior), period=period)
    return draws


def compute_slope(log_index: np.ndarray, years: np.ndarray, period: Period) -> FloatArray:
    """The least-squares slope on year."""
    centred = np.where((years >= period[0]) & (years <= period[1]), years - np.mean(period), 0)
    return np.einsum("dry,y->dr", log_index, centred / (centred @ centred))


def _summarise_change(name: str, draws: FloatArray) -> dict[str, FloatArray]:
    quantiles = compute_quantiles(draws)
    return {
        f"{name}_pct": quantiles["q50"],
        f"{name}_q025": quantiles["q025"],
        f"{name}_q975": quantiles["q975"],
    }
