"""Draws eBird checklists (observer, site, effort) and their counts (equations 6 and 7)."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import tzfpy
import xarray as xr

from birdint_models.simulation.abundance import LOG_ROUTE_AREA_FRACTION, draw_counts, get_log_gamma
from birdint_models.simulation.design import Design, SpeciesDesign
from birdint_models.simulation.landscape import compute_cell_distances, draw_points

EFFORT_EFFECTS = {  # on the log rate, in the units of the names
    "is_stationary": -0.2,
    "distance_km": 0.1,
    "cos_time": 0.2,
    "sin_time": 0.4,
    "duration_min": 0.004,
    "n_observers": 0.03,
}
TYPICAL_EFFORT_EFFECT = 0.4
X_COUNT = -1  # sentinel for a detection reported as X
CHECKLISTS_PER_SITE = 25
# Standard deviations of log-normal weights.
CELL_POPULARITY_SD = 1.1
SITE_POPULARITY_SD = 1.5
ACTIVITY_SD = 1.5
DESTINATION_PROBABILITIES = (0.8, 0.15, 0.05)  # home cell, neighbouring cell, any cell


def draw_checklists(design: Design, cells: pd.DataFrame) -> pd.DataFrame:
    """Draw checklists that pass the filters. `habitat` is the site's standard normal score."""
    rng = design.create_rng("checklists")
    effort = (1 + design.effort_growth) ** design.centre_years(design.all_years)
    year_index = np.repeat(
        np.arange(len(effort)), rng.multinomial(design.checklists, effort / effort.sum())
    )
    cumulative_activity = np.cumsum(rng.lognormal(0, ACTIVITY_SD, design.observers))
    n_active_observers = np.ceil(design.observers * effort / effort.max()).astype(int)
    observer_index = np.searchsorted(
        cumulative_activity,
        rng.random(len(year_index)) * cumulative_activity[n_active_observers - 1][year_index],
    )
    cell_index = _draw_cells(design, cells, observer_index, rng)
    checklists = _draw_sites(design, cells, cell_index, year_index, rng).assign(
        number=10_000_000 + 2 * np.arange(len(year_index)),  # odd numbers are for shared copies
        observer_id=1000 + observer_index,
        year=design.all_years[year_index],
        **_draw_effort(len(year_index), rng),
    )
    return checklists.assign(
        is_shared=(checklists["n_observers"] > 1) & (rng.random(len(year_index)) < 0.3),
        solar_seconds=_compute_solar_seconds(checklists),
    )


def compute_ebird_intercept(species: SpeciesDesign) -> float:
    ratio = species.birds_per_checklist / species.birds_per_route
    return np.log(ratio) + LOG_ROUTE_AREA_FRACTION - TYPICAL_EFFORT_EFFECT


def draw_ebird_counts(
    design: Design, species: SpeciesDesign, truth: xr.Dataset, checklists: pd.DataFrame
) -> np.ndarray:
    rng = design.create_rng("ebird counts", species.name)
    angle = 2 * np.pi * checklists["solar_seconds"] / 86400
    effort = checklists.assign(cos_time=np.cos(angle), sin_time=np.sin(angle))
    observer_effects = rng.normal(0, design.ebird_observer_sd, 1000 + design.observers)
    log_rate = (
        get_log_gamma(truth, checklists)
        + compute_ebird_intercept(species)
        + sum(effect * effort[name].to_numpy() for name, effect in EFFORT_EFFECTS.items())
        + observer_effects[checklists["observer_id"].to_numpy()]
        + design.observer_improvement * design.centre_years(checklists["year"].to_numpy())
        + design.habitat_sd * checklists["habitat"].to_numpy()
        - design.habitat_sd**2 / 2  # gamma stays the mean over all the cell's habitat
        + rng.normal(0, species.flock_sd, len(checklists))
    )
    cell_rng = design.create_rng("ebird cells", species.name)
    cell_index = truth.indexes["cell"].get_indexer(checklists["cell_id"])
    level, slope = cell_rng.normal(size=(2, truth.sizes["cell"]))[:, cell_index]
    log_rate += design.ebird_cell_sd * level
    log_rate += design.ebird_trend_sd * slope * design.centre_years(checklists["year"].to_numpy())
    counts = draw_counts(design, log_rate, design.ebird_zero_inflation, rng)
    return np.where((counts > 0) & (rng.random(len(counts)) < design.x_share), X_COUNT, counts)


def _draw_cells(
    design: Design, cells: pd.DataFrame, observer_index: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    popularity = rng.lognormal(0, CELL_POPULARITY_SD, len(cells))
    popularity /= popularity.sum()
    home_cell = rng.choice(len(cells), design.observers, p=popularity)[observer_index]
    neighbour_cell = _draw_column_indices(
        (compute_cell_distances(cells) < 1.5) * popularity, home_cell, rng
    )
    any_cell = rng.choice(len(cells), len(home_cell), p=popularity)
    return np.choose(
        rng.choice(3, len(home_cell), p=DESTINATION_PROBABILITIES),
        [home_cell, neighbour_cell, any_cell],
    )


def _draw_sites(
    design: Design,
    cells: pd.DataFrame,
    cell_index: np.ndarray,
    year_index: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    sites_per_cell = max(8, design.checklists // (CHECKLISTS_PER_SITE * len(cells)))
    sites = draw_points(cells, np.repeat(np.arange(len(cells)), sites_per_cell), rng)
    habitat, popularity_noise = rng.normal(size=(2, len(cells), sites_per_cell))
    preference = design.habitat_preference
    log_popularity = SITE_POPULARITY_SD * (
        preference * habitat + np.sqrt(1 - preference**2) * popularity_noise
    )
    site_index = np.empty(len(cell_index), int)
    for index, popularity_scale in enumerate(
        np.linspace(1, 1 - design.spreading, len(design.all_years))
    ):
        cells_in_year = cell_index[year_index == index]
        site_in_cell = _draw_column_indices(
            np.exp(popularity_scale * log_popularity), cells_in_year, rng
        )
        site_index[year_index == index] = cells_in_year * sites_per_cell + site_in_cell
    zones = map(tzfpy.get_tz, sites["longitude"], sites["latitude"], strict=True)
    sites = sites.assign(habitat=habitat.ravel(), time_zone=pd.Categorical(list(zones)))
    return sites.iloc[site_index].reset_index(names="site")


def _draw_column_indices(
    weights: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each of `rows`, draw a column index with that row of `weights` as probabilities."""
    cumulative_weights = np.cumsum(weights / weights.sum(axis=1, keepdims=True))
    column = (
        np.searchsorted(cumulative_weights, rows + rng.random(len(rows))) - rows * weights.shape[1]
    )
    return column.clip(0, weights.shape[1] - 1)


def _draw_effort(size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    is_stationary = rng.random(size) < 0.4
    hour = np.where(rng.random(size) < 0.7, rng.normal(8, 1.7, size), rng.normal(16, 3, size))
    distance_km = rng.lognormal(0.1, 0.7, size).clip(0.01, 4.99).round(3)
    return {
        "days_from_june": rng.integers(0, 61, size),
        "clock_minutes": (hour * 60).astype(int) % 1440,
        "is_stationary": is_stationary,
        "distance_km": np.where(is_stationary, 0, distance_km),
        "duration_min": rng.lognormal(3.9 - 0.8 * is_stationary, 0.7).clip(4, 299).astype(int),
        "n_observers": rng.geometric(0.7, size).clip(1, 9),
    }


def _compute_solar_seconds(checklists: pd.DataFrame) -> np.ndarray:
    """Return mean solar time. UTC offsets in the area are constant during June and July."""
    zones = checklists["time_zone"].cat
    year_index, years = pd.factorize(checklists["year"])
    offsets = np.zeros((len(zones.categories), len(years)))
    for zone, index in np.ndindex(offsets.shape):
        offset = ZoneInfo(zones.categories[zone]).utcoffset(datetime(years[index], 7, 1))
        offsets[zone, index] = (offset or timedelta()).total_seconds()
    utc_seconds = checklists["clock_minutes"] * 60 - offsets[zones.codes.to_numpy(), year_index]
    return (utc_seconds + checklists["longitude"] * 240).to_numpy() % 86400
