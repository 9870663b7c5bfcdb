"""Estimates an abundance surface from real BBS counts, as the truth for simulated eBird data."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize, sparse

from birdint_models.simulation.abundance import LOG_ROUTE_AREA_FRACTION, build_truth_dataset
from birdint_models.simulation.design import Design

# Abundance varies far more in real ranges than under the `Design` defaults.
LEVEL_SDS = (10, 3.0, 1.5)  # overall, BCR, cell
SLOPE_SDS = (1, 0.04, 0.04)
YEAR_SD = 0.3
ROUTE_OBSERVER_SD = 0.8


def estimate_truth_from_counts(
    design: Design, cells: pd.DataFrame, bbs: pd.DataFrame
) -> xr.Dataset:
    """Return the posterior mode of a Poisson model with the same hierarchy and fixed variances."""
    n_cells, n_years = len(cells), len(design.all_years)
    groups = [np.zeros(n_cells, int), pd.factorize(cells["bcr"])[0], np.arange(n_cells)]
    level_matrix, slope_matrix = (
        sparse.hstack(
            [sd * _build_indicator_matrix(group) for sd, group in zip(sds, groups, strict=True)]
        ).tocsr()
        for sds in (LEVEL_SDS, SLOPE_SDS)
    )
    cell_index = pd.Index(cells["cell_id"]).get_indexer(bbs["cell_id"])
    year = bbs["year"].to_numpy(int)
    blocks = [
        level_matrix[cell_index],
        sparse.diags_array(design.centre_years(year)) @ slope_matrix[cell_index],
        YEAR_SD
        * _build_indicator_matrix(cell_index * n_years + year - design.years[0], n_cells * n_years),
        ROUTE_OBSERVER_SD
        * _build_indicator_matrix(bbs.groupby(["route_id", "observer_id"]).ngroup().to_numpy()),
    ]
    mode = _find_poisson_mode(sparse.hstack(blocks).tocsr(), bbs["count"].to_numpy(float))
    level_effects, slope_effects, year_effects, _ = np.split(
        mode, np.cumsum([block.shape[1] for block in blocks[:-1]])
    )
    alpha, beta = (
        level_matrix @ level_effects - LOG_ROUTE_AREA_FRACTION,
        slope_matrix @ slope_effects,
    )
    return build_truth_dataset(
        design, cells, alpha, beta, YEAR_SD * year_effects.reshape(n_cells, n_years)
    )


def _build_indicator_matrix(group: np.ndarray, n_groups: int | None = None) -> sparse.csr_array:
    return sparse.eye_array(n_groups or group.max() + 1, format="csr")[group]


def _find_poisson_mode(design_matrix: sparse.csr_array, count: np.ndarray) -> np.ndarray:
    """Maximize the posterior under standard normal priors on the coefficients."""
    scale = (1 + design_matrix.power(2).T @ (count + 0.1)) ** -0.5  # diagonal preconditioner

    def compute_loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        effects = scale * scaled
        log_rate = design_matrix @ effects
        rate = np.exp(log_rate)
        value = (rate - count * log_rate).sum() + (effects**2).sum() / 2
        return value, scale * (design_matrix.T @ (rate - count) + effects)

    return (
        scale
        * optimize.minimize(
            compute_loss_and_gradient, np.zeros(len(scale)), jac=True, method="L-BFGS-B"
        ).x
    )
