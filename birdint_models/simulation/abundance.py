"""Draws the true abundance (equations 1-3), and counts from their log rate."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal

from birdint_models.simulation.design import Design, SpeciesDesign
from birdint_models.simulation.landscape import CELL_AREA_KM2, compute_cell_distances

LOG_ROUTE_AREA_FRACTION = np.log(25 / CELL_AREA_KM2)
SURFACE_WIDTH_CELLS = 1.5


def draw_truth(design: Design, species: SpeciesDesign, cells: pd.DataFrame) -> xr.Dataset:
    rng = design.create_rng("abundance", species.name)
    bcr_index, bcrs = pd.factorize(cells["bcr"])

    def draw_deviations(bcr_sd: float, cell_sd: float) -> np.ndarray:
        noise = _draw_spatial_noise(cells, design.smoothness_cells, rng)
        return rng.normal(0, bcr_sd, len(bcrs))[bcr_index] + cell_sd * noise

    alpha_mean = np.log(species.birds_per_route) - LOG_ROUTE_AREA_FRACTION
    alpha = alpha_mean + draw_deviations(design.alpha_bcr_sd, design.alpha_cell_sd)
    beta = species.trend + draw_deviations(design.beta_bcr_sd, design.beta_cell_sd)
    structure_rng = design.create_rng("spatial and temporal structure", species.name)
    alpha += design.alpha_surface_sd * _draw_spatial_noise(
        cells, SURFACE_WIDTH_CELLS, structure_rng
    )
    beta += design.beta_surface_sd * _draw_spatial_noise(cells, SURFACE_WIDTH_CELLS, structure_rng)
    x_m = cells["x_m"].to_numpy()
    alpha -= design.range_edge * (2 * (x_m - x_m.min()) / (np.ptp(x_m) or 1) - 1).clip(0)
    centred_years = design.centre_years(design.all_years)
    # Symmetric and centred, so alpha and beta stay the least-squares level and slope.
    quadratic_term = -design.rise_and_fall * (centred_years / centred_years[-1]) ** 2
    year_noise = rng.normal(0, design.year_sd, (len(cells), len(centred_years)))
    year_noise += signal.detrend(structure_rng.normal(0, design.shared_year_sd, len(centred_years)))
    truth = build_truth_dataset(
        design, cells, alpha, beta, year_noise + quadratic_term - quadratic_term.mean()
    )
    return truth.assign(alpha_mean=alpha_mean, beta_mean=species.trend)


def _draw_spatial_noise(
    cells: pd.DataFrame, width_cells: float, rng: np.random.Generator
) -> np.ndarray:
    """Standard normal in each cell, and smoothed by a Gaussian kernel unless its width is 0."""
    noise = rng.normal(size=len(cells))
    if not width_cells:
        return noise
    kernel = np.exp(-0.5 * (compute_cell_distances(cells) / width_cells) ** 2)
    return kernel @ noise / np.linalg.norm(kernel, axis=1)


def build_truth_dataset(
    design: Design, cells: pd.DataFrame, alpha: np.ndarray, beta: np.ndarray, residuals: np.ndarray
) -> xr.Dataset:
    """Use the posterior's variable names and coordinates, so that the two align."""
    linear_trend = alpha[:, None] + beta[:, None] * design.centre_years(design.all_years)
    return xr.Dataset(
        {
            "alpha": ("cell", alpha),
            "beta": ("cell", beta),
            "log_gamma": (("cell", "year"), linear_trend + residuals),
        },
        coords={"cell": cells["cell_id"].to_numpy(), "year": design.all_years},
    )


def get_log_gamma(truth: xr.Dataset, rows: pd.DataFrame) -> np.ndarray:
    """Look up each row's cell and year. Years before the study map to its first year."""
    cell_index = truth.indexes["cell"].get_indexer(rows["cell_id"])
    year_index = np.maximum(rows["year"].to_numpy() - truth.indexes["year"][0], 0)
    return truth["log_gamma"].to_numpy()[cell_index, year_index]


def draw_counts(
    design: Design, log_rate: np.ndarray, zero_inflation: float, rng: np.random.Generator
) -> np.ndarray:
    rate = np.exp(log_rate) * (rng.random(len(log_rate)) >= zero_inflation)
    if design.overdispersion:
        rate *= rng.gamma(1 / design.overdispersion, design.overdispersion, len(rate))
    return rng.poisson(rate)
