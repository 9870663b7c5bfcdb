"""Gathers, scatters and matrix products, in the forms that XLA compiles well for a CPU."""

from functools import partial, reduce
from operator import add

import jax
import numpy as np
from jax import Array

_N_ROW_BLOCKS = 12
_RUN_LENGTH = 64


@jax.custom_jvp
def sum_in_double(values: Array) -> Array:
    """Short runs are first added in single precision, since only that loop is vectorised."""
    flat = jax.lax.optimization_barrier(values).ravel()
    n_in_runs = len(flat) // _RUN_LENGTH * _RUN_LENGTH
    run_totals = flat[:n_in_runs].reshape(-1, _RUN_LENGTH).sum(axis=1)
    return run_totals.sum(dtype=np.float64) + flat[n_in_runs:].sum(dtype=np.float64)


sum_in_double.defjvp(
    lambda values, tangents: (sum_in_double(*values), tangents[0].sum().astype(np.float64))
)


def gather_values(values: Array, index: Array) -> Array:
    # Without the barrier, XLA recomputes each value for every row that gathers it.
    values = jax.lax.optimization_barrier(values)
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def scatter_add(totals: Array, index: Array, values: Array) -> Array:
    return totals.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_vjp
def multiply_matrix_vector(matrix: Array, vector: Array) -> Array:
    """XLA vectorises a sum of products, but compiles `@` with a vector to a scalar loop."""
    product = (matrix * jax.lax.optimization_barrier(vector)).sum(axis=1)
    return jax.lax.optimization_barrier(product)


@jax.custom_vjp
def multiply_vector_matrix(vector: Array, matrix: Array) -> Array:
    products = matrix * jax.lax.optimization_barrier(vector)[:, None]
    if len(matrix) < 2 * _N_ROW_BLOCKS:
        return products.sum(axis=0)
    # Only a short sum down the columns is vectorised, so blocks of rows are added first.
    n_blocked_rows = len(matrix) // _N_ROW_BLOCKS * _N_ROW_BLOCKS
    partial_sums = products[:n_blocked_rows].reshape(_N_ROW_BLOCKS, -1, matrix.shape[1]).sum(axis=0)
    return jax.lax.optimization_barrier(partial_sums).sum(axis=0) + products[n_blocked_rows:].sum(
        axis=0
    )


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def multiply_blocks(matrices: Array, vectors: Array, transposed: bool) -> Array:
    """Each block's matrix times its vector. The last axis of both is the block."""
    vectors = jax.lax.optimization_barrier(vectors)
    if vectors.shape[1] == 1:
        matrix, vector = matrices[:, :, 0], vectors[:, 0]
        if transposed:
            return multiply_vector_matrix(vector, matrix)[:, None]
        return multiply_matrix_vector(matrix, vector)[:, None]
    # An unrolled sum is one elementwise loop, which is vectorised at any block size.
    terms = (
        (matrices[index] if transposed else matrices[:, index]) * vectors[index]
        for index in range(len(vectors))
    )
    return jax.lax.optimization_barrier(reduce(add, terms))


# The matrices are data, and have no gradient.
multiply_matrix_vector.defvjp(
    lambda matrix, vector: (multiply_matrix_vector(matrix, vector), matrix),
    lambda matrix, cotangent: (None, multiply_vector_matrix(cotangent, matrix)),
)
multiply_vector_matrix.defvjp(
    lambda vector, matrix: (multiply_vector_matrix(vector, matrix), matrix),
    lambda matrix, cotangent: (multiply_matrix_vector(matrix, cotangent), None),
)
multiply_blocks.defvjp(
    lambda matrices, vectors, transposed: (
        multiply_blocks(matrices, vectors, transposed),
        matrices,
    ),
    lambda transposed, matrices, cotangent: (
        None,
        multiply_blocks(matrices, cotangent, not transposed),
    ),
)
