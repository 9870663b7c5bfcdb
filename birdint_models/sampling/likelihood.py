"""Sums a response's log likelihood over its rows: in single precision by row, in double overall."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from birdint_models.sampling.kernels import (
    gather_values,
    multiply_matrix_vector,
    multiply_vector_matrix,
    scatter_add,
    sum_in_double,
)
from birdint_models.sampling.rows import ResponseRows, Rows
from birdint_models.sampling.structure import Likelihood, Response, Values


class _RowInputs(NamedTuple):
    """The variables that a response's rows depend on."""

    field: Array
    group_effects: Array
    coefficients: Array
    parameters: tuple[Array, ...]


def compute_log_likelihood(response: Response, values: Values, rows: ResponseRows) -> Array:
    """Without the likelihood's constants."""
    parameters = tuple(values[name] for name in response.parameters)
    count_terms = response.likelihood.compute_count_terms(rows.distinct_counts, parameters)
    total = jnp.sum(rows.count_frequencies * count_terms)
    inputs = _select_inputs(response, values)
    return total + _sum_rows(response.likelihood, inputs, rows)


def compute_row_derivatives(
    response: Response, values: Values, rows: ResponseRows
) -> tuple[Array, Array]:
    """Of the zeros and the positives, by chunk: each row's gradient and negated curvature."""
    inputs = _select_inputs(response, values)

    def differentiate_chunk(chunk: Rows) -> Array:
        terms = partial(_compute_terms, response.likelihood, chunk, inputs.parameters)
        log_rate = _compute_log_rates(inputs, chunk)
        gradient = jax.grad(lambda value: terms(value).sum())
        return jnp.stack(jax.jvp(gradient, (log_rate,), (-jnp.ones_like(log_rate),)))

    return jax.lax.map(differentiate_chunk, rows.zeros), jax.lax.map(
        differentiate_chunk, rows.positives
    )


def _select_inputs(response: Response, values: Values) -> _RowInputs:
    names = response.field, response.group_totals, response.coefficients, response.parameters
    return _RowInputs(*jax.tree.map(lambda name: jnp.asarray(values[name], np.float32), names))


def _sum_rows_with_gradient(
    likelihood: Likelihood, inputs: _RowInputs, all_rows: ResponseRows
) -> tuple[Array, _RowInputs]:
    """A chunk's gradient is taken while its intermediate arrays are still in the cache."""

    def add_chunk(chunks: Rows, index: Array, totals: tuple[Array, _RowInputs]) -> Any:
        rows = jax.tree.map(lambda array: array[index], chunks)

        def sum_terms(parameters: tuple[Array, ...], log_rate: Array) -> Array:
            return sum_in_double(_compute_terms(likelihood, rows, parameters, log_rate))

        value, (by_parameters, by_log_rate) = jax.value_and_grad(sum_terms, (0, 1))(
            inputs.parameters, _compute_log_rates(inputs, rows)
        )
        total, gradient = totals
        by_log_rate = jax.lax.optimization_barrier(by_log_rate)
        gradient = _RowInputs(
            scatter_add(gradient.field, rows.field_index, by_log_rate),
            scatter_add(gradient.group_effects, rows.group, by_log_rate),
            gradient.coefficients + multiply_matrix_vector(rows.covariates, by_log_rate),
            jax.tree.map(jnp.add, gradient.parameters, by_parameters),
        )
        return total + value, gradient

    totals = jnp.zeros(()), jax.tree.map(jnp.zeros_like, inputs)
    for chunks, n_used in zip(all_rows[:2], all_rows.n_used_chunks, strict=True):
        totals = jax.lax.fori_loop(np.int32(0), n_used, partial(add_chunk, chunks), totals)
    return totals


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_rows(likelihood: Likelihood, inputs: _RowInputs, rows: ResponseRows) -> Array:
    return _sum_rows_with_gradient(likelihood, inputs, rows)[0]


_sum_rows.defvjp(
    _sum_rows_with_gradient,
    lambda _likelihood, gradient, cotangent: (
        jax.tree.map(lambda part: part * cotangent.astype(np.float32), gradient),
        None,
    ),
)


def _compute_log_rates(inputs: _RowInputs, rows: Rows) -> Array:
    effects = gather_values(inputs.field, rows.field_index)
    effects += gather_values(inputs.group_effects, rows.group)
    # Gathers are scalar loops, and would prevent vectorisation of arithmetic fused with them.
    effects = jax.lax.optimization_barrier(effects)
    return effects + rows.offset + multiply_vector_matrix(inputs.coefficients, rows.covariates)


def _compute_terms(
    likelihood: Likelihood, rows: Rows, parameters: tuple[Array, ...], log_rate: Array
) -> Array:
    terms = likelihood.compute_row_terms(rows.count, log_rate, parameters, rows.zero_keep_rate)
    return rows.weight * terms
