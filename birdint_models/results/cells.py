"""Estimates per cell and per scalar parameter, and the predictive checks of one fit."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from birdint_models.errors import InputError
from birdint_models.results.draws import (
    compute_quantiles,
    convert_to_percent,
    get_fit_columns,
    iterate_blocks,
    list_scalar_names,
    pool_chains,
)
from birdint_models.results.grades import classify_trends

# Reported parameter -> (posterior variable, monotonic transform).
CELL_PARAMETERS: dict[str, tuple[str, Callable]] = {
    "alpha": ("alpha", np.asarray),
    "mean_abundance": ("alpha", np.exp),
    "beta": ("beta", np.asarray),
    "gamma": ("log_gamma", np.exp),
}
# The gap from the replicates' median that matters: in the share itself, and otherwise relative.
MISFIT_THRESHOLDS = {"share_of_zeros": 0.02, "dispersion": 0.2, "maximum": 0.5}
MAX_ABUNDANCE_RATIO = 10  # between the ends of an interval, beyond which a cell is uncertain
SUPPORT_DISTANCE_M = 160_000  # between cell centres; reaches the 8 neighbours of a 111 km cell


def compute_cv(parameter: str, quantiles: pd.DataFrame | dict[str, np.ndarray]) -> np.ndarray:
    """Schindler et al.'s equations 8 and 9. A trend can be zero, so its width is left unscaled."""
    width = quantiles["q975"] - quantiles["q025"]
    return width if parameter == "beta" else width / abs(quantiles["q50"])


def cell_table(posterior: xr.DataTree, parameter: str | None = None) -> pd.DataFrame:
    """One row per parameter and cell, and per year for `gamma`: median, 95% interval and CV."""
    if parameter is None:
        tables = (cell_table(posterior, name) for name in CELL_PARAMETERS)
        return pd.concat(tables, ignore_index=True)
    if parameter not in CELL_PARAMETERS:
        raise InputError(
            f"parameter must be one of {', '.join(CELL_PARAMETERS)}; got {parameter!r}."
        )
    variable_name, transform = CELL_PARAMETERS[parameter]
    draws = posterior["posterior"].dataset[variable_name]
    constants = posterior["constant_data"].dataset
    labels = pd.DataFrame(
        {
            "cell_id": draws["cell"].values,
            "cell_has_data": constants["has_data"].values > 0,
            "is_supported": _find_supported_cells(posterior, parameter),
        }
    )
    year_columns: dict[str, object] = {"year": [None], "year_has_data": [None]}
    if "year" in draws.dims:
        year_columns = {"year": draws["year"], "year_has_data": constants["year_has_data"] > 0}
    labels = labels.merge(
        pd.DataFrame(year_columns).astype({"year": "Int64", "year_has_data": "boolean"}),
        how="cross",
    )
    table = pd.concat(
        (
            pd.DataFrame(compute_quantiles(pool_chains(block), transform))
            for block in iterate_blocks(draws, "cell")
        ),
        ignore_index=True,
    )
    table["cv"] = compute_cv(parameter, table)
    table["is_uncertain"] = ~labels["cell_has_data"] | _has_wide_interval(parameter, table)
    return labels.join(table).assign(parameter=parameter, **get_fit_columns(posterior))


def _has_wide_interval(parameter: str, quantiles: pd.DataFrame) -> np.ndarray:
    bounds = quantiles[["q025", "q975"]]
    if parameter == "beta":
        return classify_trends(convert_to_percent(bounds)) == "uncertain"
    bounds = np.exp(bounds) if parameter == "alpha" else bounds
    return bounds["q975"] > MAX_ABUNDANCE_RATIO * bounds["q025"]


def _find_supported_cells(posterior: xr.DataTree, parameter: str) -> np.ndarray:
    """Those near a survey or, for a trend, near a detection."""
    constants = posterior["constant_data"].dataset
    is_source = constants["has_data"].values > 0
    if parameter == "beta" and "effort" in posterior:
        effort = posterior["effort"].dataset
        detected = effort["cell_id"].values[effort["n_detections"].values > 0]
        is_source = np.isin(constants["cell"].values, detected)
    centres = np.column_stack([constants["x_m"], constants["y_m"]])
    return KDTree(centres[is_source]).query(centres)[0] <= SUPPORT_DISTANCE_M


def parameter_table(posterior: xr.DataTree) -> pd.DataFrame:
    """One row per scalar parameter: median and 95% interval."""
    names = list_scalar_names(posterior)
    draws = np.stack(
        [posterior["posterior"].dataset[name].values.ravel() for name in names], axis=1
    )
    return pd.DataFrame(
        {"parameter": names, **compute_quantiles(draws), **get_fit_columns(posterior)}
    )


def predictive_table(posterior: xr.DataTree) -> pd.DataFrame:
    """One row per source and statistic: the observed value and quantiles of the replicates."""
    checks = posterior["predictive_checks"].dataset
    observed = checks["observed"].to_series()
    replicated = checks["replicated"].transpose("replicate", *checks["observed"].dims).values
    differences = replicated.reshape(len(replicated), -1) - observed.to_numpy()
    table = observed.reset_index(name="observed").assign(
        **compute_quantiles(replicated),
        # Ties count half: a rare species' maximum is the same small number in most replicates.
        p_value=(differences > 0).mean(axis=0) + (differences == 0).mean(axis=0) / 2,
        **get_fit_columns(posterior),
    )
    table["is_outside"] = ~table["observed"].between(table["q025"], table["q975"])
    gap = (table["q50"] - table["observed"]).abs()
    gap /= table["observed"].mask(table["statistic"] == "share_of_zeros", 1)
    table["is_misfit"] = table["is_outside"] & (gap > table["statistic"].map(MISFIT_THRESHOLDS))
    return table.dropna(subset="observed")
