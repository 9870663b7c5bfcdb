"""The two roadside surveys: BBS (equations 4 and 5) and the woodcock Singing-ground Survey."""

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.simulation.abundance import LOG_ROUTE_AREA_FRACTION, draw_counts, get_log_gamma
from birdint_models.simulation.design import Design, SpeciesDesign
from birdint_models.simulation.landscape import CELL_AREA_KM2, draw_points

YEARS_OF_HISTORY = 5  # before the study, so that its first year has experienced observers
CANCELLED_BBS_YEAR = 2020
RUN_PROBABILITY = 0.75
OBSERVER_CHANGE_PROBABILITY = 0.15
UNACCEPTABLE_FRACTION = 0.05
SGS_STOP_KM2 = 0.30


def draw_bbs_runs(design: Design, cells: pd.DataFrame) -> pd.DataFrame:
    """Draw all runs of the release. `is_used` marks the acceptable ones in the study years."""
    rng = design.create_rng("bbs runs")
    runs = _draw_runs(design, cells, rng, missing_year=CANCELLED_BBS_YEAR)
    is_acceptable = rng.random(len(runs)) >= UNACCEPTABLE_FRACTION
    return runs.assign(
        day=rng.integers(1, 31, len(runs)),  # of June
        is_acceptable=is_acceptable,
        is_used=is_acceptable & (runs["year"] >= design.years[0]),
    )


def draw_sgs_runs(design: Design, cells: pd.DataFrame) -> pd.DataFrame:
    rng = design.create_rng("sgs runs")
    runs = _draw_runs(design, cells, rng, missing_year=None)
    return runs.assign(
        stops=10 - rng.binomial(4, 0.1, len(runs)), is_used=runs["year"] >= design.years[0]
    )


def draw_bbs_counts(
    design: Design, species: SpeciesDesign, truth: xr.Dataset, runs: pd.DataFrame
) -> np.ndarray:
    rng = design.create_rng("bbs counts", species.name)
    return _draw_route_counts(design, truth, runs, LOG_ROUTE_AREA_FRACTION, rng)


def compute_sgs_intercept(species: SpeciesDesign) -> float:
    birds_per_ten_stops = species.birds_per_route * 10 * SGS_STOP_KM2 / 25
    return np.log(species.birds_per_sgs_route / birds_per_ten_stops)


def draw_sgs_counts(
    design: Design, species: SpeciesDesign, truth: xr.Dataset, runs: pd.DataFrame
) -> np.ndarray:
    area_fraction = runs["stops"].to_numpy() * SGS_STOP_KM2 / CELL_AREA_KM2
    offset = np.log(area_fraction) + compute_sgs_intercept(species)
    return _draw_route_counts(design, truth, runs, offset, design.create_rng("sgs counts"))


def _draw_runs(
    design: Design, cells: pd.DataFrame, rng: np.random.Generator, missing_year: int | None
) -> pd.DataFrame:
    cell_weights = rng.gamma(3, size=len(cells))  # uneven, so that some cells have no route
    cell_indices = np.sort(
        rng.choice(len(cells), design.routes, p=cell_weights / cell_weights.sum())
    )
    routes = draw_points(cells, cell_indices, rng)
    years = np.arange(max(design.years[0] - YEARS_OF_HISTORY, 1966), design.years[1] + 1)
    shape = (design.routes, len(years))
    is_new_observer = rng.random(shape) < OBSERVER_CHANGE_PROBABILITY
    is_new_observer[:, 0] = True
    tenure_index = np.cumsum(is_new_observer).reshape(shape) - 1
    # Drawn with replacement, so that some observers have several routes.
    observer = rng.integers(0, 2 * is_new_observer.sum(), is_new_observer.sum())[tenure_index]
    route_index, year_index = np.nonzero(
        (rng.random(shape) < RUN_PROBABILITY) & (years != missing_year)
    )
    runs = routes.iloc[route_index].reset_index(names="route_id")
    runs = runs.assign(
        observer_id=1_000_000 + observer[route_index, year_index], year=years[year_index]
    )
    first_year = runs.groupby("observer_id")["year"].transform("min")
    return runs.assign(is_first_year=runs["year"] == first_year)


def _draw_route_counts(
    design: Design,
    truth: xr.Dataset,
    runs: pd.DataFrame,
    offset: np.ndarray | float,
    rng: np.random.Generator,
) -> np.ndarray:
    pairs = runs.groupby(["route_id", "observer_id"])
    log_rate = (
        get_log_gamma(truth, runs)
        + offset
        + rng.normal(0, design.route_observer_sd, pairs.ngroups)[pairs.ngroup().to_numpy()]
        + design.first_year_effect * runs["is_first_year"].to_numpy()
    )
    [route_rng] = rng.spawn(1)  # leaves `rng` as it is
    log_rate += route_rng.normal(0, design.route_sd, design.routes)[runs["route_id"].to_numpy()]
    return draw_counts(design, log_rate, design.bbs_zero_inflation, rng)
