"""A response's rows, in the memory layout of the compiled likelihood."""

from typing import Any, NamedTuple

import jax
import numpy as np

from birdint_models.sampling.structure import Observations

MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 2048, 32_768  # few enough to stay in a core's cache
MIN_CHUNK_CAPACITY = 16  # arrays have this many chunks or more, so that their shapes seldom differ
N_GPU_CHUNKS = 4  # small chunks would leave a GPU idle between them
N_LANES = 8


class Rows(NamedTuple):
    """Arrays of chunks by rows. Padding rows have weight zero."""

    weight: Any
    count: Any  # None for the zeros
    field_index: Any
    group: Any
    covariates: Any  # chunks by covariates by rows
    offset: Any
    zero_keep_rate: Any


class ResponseRows(NamedTuple):
    """Zeros are most of the rows and need less arithmetic, so they are kept apart."""

    zeros: Rows
    positives: Rows
    distinct_counts: Any
    count_frequencies: Any
    n_used_chunks: Any  # of the zeros and the positives; the later chunks are all padding


def round_up_size(size: int, min_step: int, max_step: int = 1024) -> int:
    """Data sets of similar size then share one compiled program."""
    step = max(min_step, min(2 ** (size.bit_length() - 2), max_step))
    return max(1, -(-size // step)) * step


def pad_last_axis(values: np.ndarray, size: int, dtype: type, fill: float = 0) -> np.ndarray:
    padded = np.full((*values.shape[:-1], size), fill, dtype)  # type: ignore[var-annotated]
    padded[..., : values.shape[-1]] = values
    return padded


def interleave_lanes(values: np.ndarray) -> np.ndarray:
    """Interleave sorted indices over `N_LANES` to avoid store-to-load stalls in scatter-add."""
    lanes = values.reshape(*values.shape[:-1], N_LANES, -1)
    return lanes.swapaxes(-1, -2).reshape(values.shape)


def arrange_rows(
    observations: Observations, sample: np.ndarray
) -> tuple[ResponseRows, ResponseRows]:
    """All rows; and the same arrays with weight only on the rows whose indices are in `sample`."""
    count = observations.count
    order = np.lexsort((observations.group, observations.field_index))
    is_zero = count[order] == 0
    distinct = np.unique(count[count > 0])
    size = round_up_size(len(distinct), 384)
    is_sampled = np.zeros(len(count), bool)
    is_sampled[sample] = True

    def count_frequencies(counts: np.ndarray) -> np.ndarray:
        frequencies = np.bincount(np.searchsorted(distinct, counts[counts > 0]), minlength=size)
        return frequencies.astype(np.float64)

    chunk_rows, capacity = _select_chunk_shape(len(count))
    parts = order[is_zero], order[~is_zero]
    (zeros, sampled_zeros), (positives, sampled_positives) = (
        _arrange_chunks(observations, indices, is_sampled, chunk_rows, capacity)
        for indices in parts
    )
    rows = ResponseRows(
        zeros._replace(count=None),
        positives,
        pad_last_axis(distinct, size, np.float64, 1),
        count_frequencies(count),
        np.array([-(-len(indices) // chunk_rows) for indices in parts], np.int32),
    )
    return rows, rows._replace(
        zeros=rows.zeros._replace(weight=sampled_zeros),
        positives=positives._replace(weight=sampled_positives),
        count_frequencies=count_frequencies(count[sample]),
    )


def concatenate_chunks(zeros: np.ndarray, positives: np.ndarray, n_used_chunks: Any) -> np.ndarray:
    """The used chunks' values, by row on the last axis: the zeros, then the positives."""
    n_zero_chunks, n_positive_chunks = n_used_chunks
    return np.concatenate([*zeros[:n_zero_chunks], *positives[:n_positive_chunks]], axis=-1)


def _select_chunk_shape(n_rows: int) -> tuple[int, int]:
    """The rows of a chunk, and the least number of chunks."""
    if jax.default_backend() != "cpu":
        return round_up_size(n_rows // N_GPU_CHUNKS, MIN_CHUNK_ROWS), 1
    power_of_two = 2 ** (n_rows // MIN_CHUNK_CAPACITY).bit_length()
    return min(max(power_of_two, MIN_CHUNK_ROWS), MAX_CHUNK_ROWS), MIN_CHUNK_CAPACITY


def _arrange_chunks(
    observations: Observations,
    indices: np.ndarray,
    is_sampled: np.ndarray,
    chunk_rows: int,
    capacity: int,
) -> tuple[Rows, np.ndarray]:
    n_chunks = max(capacity, -(-len(indices) // chunk_rows))
    size = n_chunks * chunk_rows
    weight = pad_last_axis(np.ones(len(indices)), size, np.float32).reshape(n_chunks, -1)
    weight = interleave_lanes(weight)
    # Padding repeats real rows, so its arithmetic is as safe as theirs.
    indices = np.resize(indices if len(indices) else [0], size).reshape(n_chunks, -1)
    indices = interleave_lanes(indices)
    count, field_index, group, covariates, offset, keep_rate = observations.select_rows(indices)
    rows = Rows(
        weight=weight,
        count=count.astype(np.float32),
        field_index=field_index.astype(np.int32),
        group=group.astype(np.int32),
        covariates=np.ascontiguousarray(covariates.mT, np.float32),
        offset=offset.astype(np.float32),
        zero_keep_rate=None if keep_rate is None else keep_rate.astype(np.float32),
    )
    return rows, weight * is_sampled[indices]
