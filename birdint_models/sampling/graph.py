"""The PyMC model's priors and predictors as JAX functions whose data are arguments."""

from collections.abc import Callable, Container, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph import Constant, FunctionGraph, clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import graph_inputs
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.basic import constant_folding

from birdint_models.sampling.basis_product import replace_basis_products
from birdint_models.sampling.structure import Block, Structure, Values


@dataclass(frozen=True)
class GraphFunction:
    """Two are equal if they have the same operations and constants."""

    token: object
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    function: Callable = field(compare=False)

    def __call__(self, values: Mapping[str, Any]) -> Values:
        results = self.function(*(values[name] for name in self.input_names))
        return dict(zip(self.output_names, results, strict=True))


@dataclass(frozen=True)
class Graph:
    """The static argument of the compiled programs, which equal graphs share."""

    structure: Structure
    hyperparameters: tuple[str, ...]  # PyMC's names for their unconstrained values
    compute_prior_sds: GraphFunction  # of each effect, given the hyperparameters
    compute_variables: GraphFunction  # the free ones, and those that the responses read
    compute_log_prior: GraphFunction

    @property
    def dimension(self) -> int:
        sizes = (int(np.prod(effect.shape)) for effect in self.structure.effects)
        return len(self.hyperparameters) + sum(sizes)

    @cached_property
    def free_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the free variables. A hyperparameter has its unconstrained and its own name."""
        sampled = [*self.structure.list_variables(Block.HYPERPARAMETER), *self.structure.effects]
        return dict.fromkeys(self.hyperparameters, ()) | {v.name: v.shape for v in sampled}

    def read_data(self, model: pm.Model) -> Values:
        functions = self.compute_prior_sds, self.compute_variables, self.compute_log_prior
        names = {name for function in functions for name in function.input_names}
        values = {data.name: data.get_value() for data in model.data_vars if data.name in names}
        return values | {
            name: values[name].astype(np.float32) for name in self.structure.basis_names
        }


def translate_model(model: pm.Model, structure: Structure, log_prior: TensorVariable) -> Graph:
    hyperparameters = [model[v.name] for v in structure.list_variables(Block.HYPERPARAMETER)]
    sds = {}
    for effect in structure.effects:
        if effect.prior_approximation:
            sds[effect.name] = pt.constant(effect.prior_approximation[1], dtype="float64")
        else:
            node = model[effect.name].owner
            sds[effect.name] = node.op.dist_params(node)[1].squeeze()
    effects = [model[effect.name] for effect in structure.effects]
    named = {v.name: v for v in [*hyperparameters, *effects]} | {
        name: model[name]
        for each in structure.responses
        for name in (each.field, each.coefficients, each.group_totals, *each.parameters)
    }
    return Graph(
        structure,
        hyperparameters=tuple(model.rvs_to_values[rv].name for rv in hyperparameters),
        compute_prior_sds=_convert_to_jax(model, _replace_random_variables(model, sds)),
        compute_variables=_convert_to_jax(
            model, _replace_random_variables(model, named), structure.basis_names
        ),
        compute_log_prior=_convert_to_jax(model, {"log_prior": log_prior}),
    )


def _replace_random_variables(model: pm.Model, variables: Values) -> Values:
    return dict(zip(variables, model.replace_rvs_by_values(list(variables.values())), strict=True))


def _convert_to_jax(
    model: pm.Model, outputs: dict[str, TensorVariable], basis_names: Container[str] = ()
) -> GraphFunction:
    used = set(graph_inputs(outputs.values()))
    data = {shared: shared.type(shared.name) for shared in model.data_vars if shared in used}
    inputs = [value for value in model.value_vars if value in used] + list(data.values())
    lengths = {n: pt.constant(n.get_value(), dtype=n.dtype) for n in model.dim_lengths.values()}
    results = clone_replace(list(outputs.values()), data | lengths)
    function_graph = FunctionGraph(inputs, results, clone=True)
    # PyTensor's own optimiser would take longer than the sampling, and XLA repeats its work.
    in2out(local_remove_check_parameter, constant_folding).rewrite(function_graph)
    replace_basis_products(function_graph, basis_names)
    return GraphFunction(
        _intern_signature(_compute_signature(function_graph)),
        tuple(variable.name for variable in inputs),
        tuple(outputs),
        jax_funcify(function_graph),
    )


def _compute_signature(function_graph: FunctionGraph) -> Hashable:
    """Every operation, with its inputs as indices of earlier variables or as constants' bytes."""
    indices = {variable: index for index, variable in enumerate(function_graph.inputs)}

    def encode_variable(variable: Any) -> Hashable:
        if not isinstance(variable, Constant):
            return indices[variable]
        data = variable.data
        is_array = isinstance(data, np.ndarray)
        return variable.type, (data.shape, data.tobytes()) if is_array else repr(data)

    operations = []
    for node in function_graph.toposort():
        operations.append((node.op, *map(encode_variable, node.inputs)))
        indices |= {output: len(indices) + n for n, output in enumerate(node.outputs)}
    input_types = (variable.type for variable in function_graph.inputs)
    return *input_types, *operations, *map(encode_variable, function_graph.outputs)


@cache
def _intern_signature(signature: Hashable) -> object:
    """JAX hashes a static argument on every call, which would be slow for a whole signature."""
    return object()
