"""A covariate of the cells, as the arrays that the model reads."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from birdint_models.errors import InputError
from birdint_models.model.data import Covariate

MAX_LISTED_CELLS = 5


class CellCovariate(NamedTuple):
    values: np.ndarray  # by cell and year
    on: tuple[str, ...]
    mean: float  # over all cells and years of the fit, as is `sd`
    sd: float
    is_yearly: bool

    def decompose_values(self, centred_years: np.ndarray) -> dict[str, np.ndarray]:
        """Each cell's mean less `mean`, its least-squares slope, and the yearly residuals."""
        level = self.values.mean(axis=1)
        residuals = self.values - level[:, None]
        slope = residuals @ centred_years / (centred_years @ centred_years or 1)
        residuals -= np.outer(slope, centred_years)
        return {"level": level - self.mean, "slope": slope, "residuals": residuals}


def convert_covariate(
    name: str, covariate: Covariate, cell_ids: pd.Series, years: np.ndarray
) -> CellCovariate:
    table, on = covariate.table, (covariate.on,) if isinstance(covariate.on, str) else covariate.on
    if not on or set(on) - {"abundance", "trend"}:
        raise InputError(f"covariates: {name} must be on abundance, trend or both; got {on!r}.")
    if not (isinstance(table, pd.DataFrame) and {"cell_id", "value"} <= set(table)):
        raise InputError(f"covariates: {name} needs a DataFrame with cell_id and value.")
    key = ["cell_id", "year"] if "year" in table and table["year"].notna().any() else ["cell_id"]
    if table.duplicated(key).any():
        raise InputError(f"covariates: {name} has more than one row for a {' and '.join(key)}.")
    index = pd.MultiIndex.from_product([cell_ids, years], names=["cell_id", "year"])
    matched = index.to_frame(index=False).merge(table[[*key, "value"]], "left", key)
    values = (
        pd.to_numeric(matched["value"], errors="coerce").to_numpy(float).reshape(-1, len(years))
    )
    if len(missing := cell_ids[~np.isfinite(values).all(axis=1)]):
        raise InputError(
            f"covariates: {name} lacks a number for {len(missing):,} cells in {years[0]} to "
            f"{years[-1]}, such as {', '.join(map(str, missing[:MAX_LISTED_CELLS]))}."
        )
    return CellCovariate(
        values,
        tuple(dict.fromkeys(on)),
        values.mean(),
        values.std(),
        bool(np.ptp(values, axis=1).any()),
    )
