"""State trends from fixed effects alone: no prior, and no pooling between states."""

import geopandas
import numpy as np
import pandas as pd

PERIOD_YEARS = 6
N_ITERATIONS = 1000


def compute_fixed_effects_trend(runs):
    """In % a year from the first period to the last, of a Poisson model of routes and periods.

    It is fitted by iterative proportional fitting, and is NaN if the last period has no bird.
    """
    route = pd.factorize(runs["route_id"])[0]
    period = ((runs["year"] - runs["year"].min()) // PERIOD_YEARS).to_numpy()
    route_totals, period_totals = (np.bincount(index, runs["count"]) for index in (route, period))
    if not period_totals[[0, -1]].all():
        return np.nan
    by_period = np.ones(len(period_totals))
    for _ in range(N_ITERATIONS):
        by_route = route_totals / np.bincount(route, by_period[period]).clip(1e-300)
        by_period = period_totals / np.bincount(period, by_route[route]).clip(1e-300)
    return 100 * np.expm1(np.log(by_period[-1] / by_period[0]) / (PERIOD_YEARS * period.max()))


def tabulate_reference_trends(runs, states):
    """One row per `region` of `states`, from the routes that start nearest to it."""
    points = geopandas.points_from_xy(runs["longitude"], runs["latitude"], crs=4326)
    located = geopandas.GeoDataFrame(runs, geometry=points).to_crs(states.crs).sjoin_nearest(states)
    trends = located.groupby("region").apply(compute_fixed_effects_trend)
    return trends.rename("reference").reset_index()
