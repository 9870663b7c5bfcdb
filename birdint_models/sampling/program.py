"""The compiled functions of a fit. Data are arguments, so fits of similar size share them."""

import os
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import platformdirs
from jax import Array
from numpyro.infer.hmc_util import IntegratorState

from birdint_models.sampling.graph import Graph
from birdint_models.sampling.likelihood import compute_log_likelihood, compute_row_derivatives
from birdint_models.sampling.reparameterization import (
    InversionTarget,
    Reparameterization,
    transform_position,
)
from birdint_models.sampling.rows import ResponseRows
from birdint_models.sampling.structure import Values
from birdint_models.sampling.trajectory import integrate_trajectory

# Otherwise the first of several fits at once takes three quarters of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_default_matmul_precision", "highest")  # GPUs default to TensorFloat-32
if jax.config.jax_compilation_cache_dir is None:
    jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("birdint"))
    jax.config.update("jax_compilation_cache_max_size", 500_000_000)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

# Far below this, effects underflow to zero in single precision, which makes a false mode.
MAX_LOG_HYPERPARAMETER = 30.0

# Each chain has a core, so intra-op threads only add synchronisation. XLA's library
# fusions and reduction trees repeat the rows' arithmetic and lengthen compilation.
_OPTIONS = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
}
_compile = partial(
    jax.jit, static_argnums=0, compiler_options=_OPTIONS if jax.default_backend() == "cpu" else {}
)


class Arrays(NamedTuple):
    data: Values
    rows: dict[str, ResponseRows]
    reparameterization: Reparameterization


@_compile
def integrate_model(
    graph: Graph, arrays: Arrays, start: IntegratorState, step_size: Array, n_steps: Array
) -> IntegratorState:
    return integrate_trajectory(
        partial(_compute_potential, graph, arrays), start, step_size, n_steps
    )


@_compile
def transform_model(
    graph: Graph,
    data: Values,
    reparameterization: Reparameterization,
    position: Array,
    target: InversionTarget,
) -> tuple[Array, Array]:
    """The variables of `graph.free_shapes` and then the log Jacobian, as a vector; the position.

    They are joined because each output costs as much to return as a small array.
    """
    free, log_jacobian, position = transform_position(
        graph, data, reparameterization, position, target
    )
    values = graph.compute_variables(free) | free
    parts = (values[name].ravel() for name in graph.free_shapes)
    return jnp.concatenate([*parts, log_jacobian[None]]), position


@_compile
def evaluate_graph(graph: Graph, data: Values, free: Values) -> tuple[Values, Values]:
    """The variables that the responses read, and each effect's prior sd."""
    return graph.compute_variables(data | free), graph.compute_prior_sds(data | free)


@_compile
def differentiate_rows(
    graph: Graph, data: Values, rows: dict[str, ResponseRows], free: Values
) -> Values:
    values = graph.compute_variables(data | free)
    return {
        response.name: compute_row_derivatives(response, values, rows[response.name])
        for response in graph.structure.responses
    }


def _compute_potential(graph: Graph, arrays: Arrays, position: Array) -> Array:
    free, log_jacobian, _ = transform_position(
        graph, arrays.data, arrays.reparameterization, position
    )
    values = graph.compute_variables(free)
    log_density = graph.compute_log_prior(free)["log_prior"] + log_jacobian
    for response in graph.structure.responses:
        log_density += compute_log_likelihood(response, values, arrays.rows[response.name])
    unconstrained = jnp.stack([free[name] for name in graph.hyperparameters])
    return (
        jnp.where(jnp.abs(unconstrained).max() < MAX_LOG_HYPERPARAMETER, 0, jnp.inf) - log_density
    )
