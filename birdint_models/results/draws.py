"""Reads and summarises draws in blocks, because `log_gamma` can be gigabytes in size."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

QUANTILES = {"q025": 0.025, "q50": 0.5, "q975": 0.975}
MAX_BLOCK_SIZE = 8_000_000  # array elements

FloatArray = NDArray[np.float64]


def iterate_blocks(variable: xr.DataArray, dim: str) -> Iterator[NDArray[np.floating]]:
    """Yield consecutive slices of `variable` along `dim`."""
    length = variable.sizes[dim]
    block_length = max(1, MAX_BLOCK_SIZE * length // max(variable.size, 1))
    for start in range(0, length, block_length):
        yield variable.isel({dim: slice(start, start + block_length)}).values


def pool_chains(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Merge the chain and draw axes into one leading axis."""
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def compute_quantiles(
    draws: NDArray[np.floating], transform: Callable[[FloatArray], FloatArray] = np.asarray
) -> dict[str, FloatArray]:
    """`np.quantile(transform(draws), axis=0)`, flattened, for an increasing `transform`."""
    sorted_draws = draws.reshape(len(draws), draws[0].size).T.copy()
    sorted_draws.sort()
    lower_index, fraction = np.divmod(np.array([*QUANTILES.values()]) * (len(draws) - 1), 1)
    indices = (np.minimum(lower_index.astype(int) + offset, len(draws) - 1) for offset in (0, 1))
    lower, upper = (transform(sorted_draws[:, index].astype(float)) for index in indices)
    return dict(zip(QUANTILES, (lower + fraction * (upper - lower)).T, strict=True))


def convert_to_percent(log_ratio: Any) -> Any:
    return 100 * np.expm1(log_ratio, dtype=float)


def get_fit_columns(posterior: xr.DataTree) -> dict[str, object]:
    """Return the `model` and `converged` values that every result table includes."""
    return {"model": posterior.attrs["model"], "converged": bool(posterior.attrs["converged"])}


def list_scalar_names(posterior: xr.DataTree) -> list[str]:
    variables = posterior["posterior"].data_vars
    return [str(name) for name, draws in variables.items() if draws.dims == ("chain", "draw")]
