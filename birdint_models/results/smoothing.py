"""Separates each draw of `log_gamma` into its smooth trajectory and its year effects.

The sampler draws only their sum. Given that sum and the spreads, each temporal mode's smooth part
is normal and independent of the data, so it is drawn here exactly.
"""

import json

import numpy as np
import xarray as xr

from birdint_models.model.lattice import compute_temporal_modes


def draw_smooth(
    posterior: xr.DataTree, log_gamma: np.ndarray, first_draw: int, is_selected: np.ndarray
) -> np.ndarray:
    """`log_gamma` is by chain, draw from `first_draw`, cell where `is_selected`, and year."""
    draws = posterior["posterior"].dataset
    draws = draws.isel(draw=slice(first_draw, first_draw + log_gamma.shape[1]))
    years = draws["year"].values
    alpha, beta = (draws[name].values[:, :, is_selected, None] for name in ("alpha", "beta"))
    line = alpha + beta * (years - years.mean()).astype(np.float32)
    if "sd_curve_cell" not in draws:
        return line

    def read_variance(name: str) -> np.ndarray:
        sd = draws[name].values if name in draws else np.zeros(line.shape[:2])
        return sd[..., None, None] ** 2

    is_smooth = json.loads(posterior.attrs["settings"])["model"]["trajectory"] == "smooth"
    basis, mode_variance = compute_temporal_modes(len(years), 2 if is_smooth else 1)
    basis, random = basis.astype(np.float32), np.random.default_rng(first_draw)
    modes, n_cells = (log_gamma - line) @ basis, line.shape[2]
    curve, noise = read_variance("sd_curve_cell") * mode_variance, read_variance("sd_gamma")
    # The cells' mean holds all of the shared terms, and is independent of their departures from it.
    by_cell = _draw_signal(modes, curve, noise, random)
    shared = _draw_signal(
        modes.mean(axis=2, keepdims=True),
        read_variance("sd_curve_range") * mode_variance + curve / n_cells,
        read_variance("sd_year") + noise / n_cells,
        random,
    )
    return line + (by_cell + (shared - by_cell.mean(axis=2, keepdims=True))) @ basis.T


def _draw_signal(
    total: np.ndarray,
    signal_variance: np.ndarray,
    noise_variance: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """One of two zero-mean normal variables, given their sum."""
    share = signal_variance / (signal_variance + noise_variance)
    sd = np.sqrt(share * noise_variance).astype(np.float32)
    return share.astype(np.float32) * total + sd * random.standard_normal(total.shape, np.float32)
