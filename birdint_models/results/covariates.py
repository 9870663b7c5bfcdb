"""Each covariate's effect across its values, in its own units."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.results.draws import (
    QUANTILES,
    compute_quantiles,
    convert_to_percent,
    get_fit_columns,
)

N_VALUES = 21


def covariate_table(posterior: xr.DataTree) -> pd.DataFrame:
    """One row per covariate, target and value, against a cell with the covariate's mean.

    The effect on abundance is a ratio, and that on trend a difference in % a year.
    """
    tables = [pd.DataFrame(columns=["covariate", "acts_on", "value", *QUANTILES], dtype=float)]
    draws = posterior["posterior"].dataset
    variables = posterior["covariates"].data_vars if "covariates" in posterior else {}
    for key, cell_values in variables.items():
        name = str(key).removeprefix("mean_")
        values = np.unique(
            np.linspace(cell_values.min().item(), cell_values.max().item(), N_VALUES)
        )
        for target in ("abundance", "trend"):
            transform: Callable = np.exp if target == "abundance" else convert_to_percent
            if f"{name}_on_{target}" in draws:
                effects = np.outer(draws[f"{name}_on_{target}"], values - cell_values.mean().item())
                labels = {"covariate": name, "acts_on": target, "value": values}
                tables.append(pd.DataFrame(labels | compute_quantiles(effects, transform)))
    return pd.concat(tables[1:] or tables, ignore_index=True).assign(**get_fit_columns(posterior))
