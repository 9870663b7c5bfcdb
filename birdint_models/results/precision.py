"""How much eBird narrows the intervals of the cells in which it has checklists."""

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.results.cells import CELL_PARAMETERS, compute_cv
from birdint_models.results.draws import compute_quantiles, pool_chains

PARAMETERS = ("mean_abundance", "beta")
N_BATCHES = 10  # of consecutive draws, for the Monte Carlo error


def compare_precision(bbs: xr.DataTree, joint: xr.DataTree) -> pd.DataFrame:
    """One row per parameter, or none if no cell has a checklist."""
    constants = joint["constant_data"].dataset
    cells = constants["cell"].values[constants["n_checklists"].values > 0]
    rows = []
    for parameter in PARAMETERS if len(cells) else ():
        (log_bbs, variance_bbs), (log_joint, variance_joint) = (
            _estimate_log_cvs(posterior, parameter, cells) for posterior in (bbs, joint)
        )
        ratio = np.exp(np.mean(log_joint - log_bbs))
        rows.append(
            {
                "parameter": parameter,
                "n_cells": len(cells),
                "narrowing_pct": 100 * (1 - ratio),
                "narrowing_mcse": 100 * ratio * np.sqrt(variance_bbs + variance_joint),
                "share_improved": np.mean(log_joint < log_bbs),
                "converged": bool(bbs.attrs["converged"] and joint.attrs["converged"]),
            }
        )
    return pd.DataFrame(rows)


def _estimate_log_cvs(
    posterior: xr.DataTree, parameter: str, cells: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each cell's log CV, and the Monte Carlo variance of their mean, by batch means."""
    name, transform = CELL_PARAMETERS[parameter]
    draws = pool_chains(posterior["posterior"].dataset[name].load().sel(cell=cells).values)
    overall, *by_batch = (
        np.log(compute_cv(parameter, compute_quantiles(part, transform)))
        for part in (draws, *np.array_split(draws, N_BATCHES))
    )
    return overall, float(np.mean(by_batch, axis=1).var(ddof=1) / N_BATCHES)
