"""Averages each draw of the cells' abundance over regions."""

from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from birdint_models.results.draws import iterate_blocks, pool_chains
from birdint_models.results.regions import REGION, Membership, read_cells
from birdint_models.results.smoothing import draw_smooth


def compute_log_indices(
    posterior: xr.DataTree,
    membership: Membership,
    kind: Literal["annual", "smooth", "per_route"] = "annual",
) -> tuple[pd.DataFrame, np.ndarray]:
    """The regions that have data, and their log index by draw, region and year.

    `smooth` has no year effects. `per_route` is the expected count, over the cells with BBS routes.
    """
    draws, constants = posterior["posterior"].dataset, posterior["constant_data"].dataset
    cells = read_cells(posterior)
    shares = membership.cells.pivot_table("area_share", REGION, "cell_id", "sum", fill_value=0)
    shares = shares.reindex(columns=cells["cell_id"], fill_value=0) * cells["area_km2"].to_numpy()
    # A cell without data holds only the prior, whose long tail would dominate the sum.
    has_data = constants["n_routes" if kind == "per_route" else "has_data"].values > 0
    surveyed = shares.loc[:, has_data]
    labels = pd.DataFrame(
        {
            "n_cells": (surveyed > 0).sum(axis=1),
            "coverage": (surveyed.sum(axis=1) / shares.sum(axis=1)).clip(upper=1),
        }
    ).query("n_cells > 0")
    weights = surveyed.loc[labels.index].to_numpy()
    averaging = sparse.csr_array(weights / weights.sum(axis=1, keepdims=True))

    def compute_log_mean(log_gamma: np.ndarray) -> np.ndarray:
        by_cell = np.moveaxis(log_gamma, 2, 0)
        means = averaging @ np.exp(by_cell.reshape(len(by_cell), -1), dtype=float)
        by_region = np.log(means).astype(np.float32).reshape(len(labels), *by_cell.shape[1:])
        return np.moveaxis(by_region, 0, 2)

    log_index, start = [], 0
    for all_cells in iterate_blocks(draws["log_gamma"], "draw"):
        block, end = all_cells[:, :, has_data], start + all_cells.shape[1]
        if kind == "per_route":
            levels = draws["log_birds_per_route"][:, start:end].values[:, :, has_data]
            block += (levels - block.mean(axis=3))[..., None]
        elif kind == "smooth":
            block = draw_smooth(posterior, block, start, has_data)
        log_index.append(compute_log_mean(block))
        start = end
    return labels.reset_index(), pool_chains(np.concatenate(log_index, axis=1))
