"""How the model reads a table of counts at sites."""

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from birdint_models.sources.survey import ColumnFunction, SurveyProtocol

if TYPE_CHECKING:
    import pandas as pd

# On the log rate: per standard deviation of a number, or for a category. A category in which the
# species is never found has no finite estimate without it.
COEFFICIENT_PRIOR_SD = 2.0


def create_protocol(
    rows: pd.DataFrame, effort: str | None, covariates: Sequence[str]
) -> SurveyProtocol:
    """A covariate of text gets a coefficient for each value but its commonest."""
    functions: dict[str, ColumnFunction] = {}
    prior_sds = {}
    for column in covariates:
        values = rows[column]
        if values.dtype.kind not in "biuf":
            for category in values.value_counts().loc[lambda counts: counts > 0].index[1:]:
                name = _format_identifier(f"{column}_{category}", functions)
                functions[name] = partial(_indicate_category, column, category)
                prior_sds[name] = COEFFICIENT_PRIOR_SD
        elif values.nunique() > 1:
            name = _format_identifier(column, functions)
            functions[name] = partial(_centre_column, column, values.mean())
            prior_sds[name] = COEFFICIENT_PRIOR_SD / values.std()
    has_observers = "observer_id" in rows
    return SurveyProtocol(
        columns=("site", *["observer_id"] * has_observers),
        group_columns=("site", *["observer_id"] * has_observers),
        covariates=functions,
        compute_area_km2=None,
        site_column="site",
        effort_column=effort,
        prior_sds=prior_sds,
        has_cell_term=True,
    )


def _format_identifier(text: str, taken: dict[str, ColumnFunction]) -> str:
    name = re.sub(r"\W+", "_", text)
    return f"{name}_{len(taken)}" if name in taken else name


def _indicate_category(column: str, category: object, rows: pd.DataFrame) -> pd.Series:
    return rows[column] == category


def _centre_column(column: str, mean: float, rows: pd.DataFrame) -> pd.Series:
    return rows[column] - mean
