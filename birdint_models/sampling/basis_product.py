"""Replaces products of a basis and its coefficients with a kernel that XLA vectorises."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np
from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.tensor.math import Dot

from birdint_models.sampling.kernels import multiply_matrix_vector


class _BasisProduct(Op):
    """A matrix times one column, in the matrix's precision."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [Dot().make_node(*inputs).out.type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0] @ inputs[1]


@jax_funcify.register(_BasisProduct)
def _convert_basis_product(op: Op, **options: Any) -> Callable:
    def multiply_basis(basis: Any, column: Any) -> Any:
        product = multiply_matrix_vector(basis, column[:, 0].astype(basis.dtype))
        return product.astype(np.float64)[:, None]

    return multiply_basis


def replace_basis_products(function_graph: FunctionGraph, basis_names: Container[Any]) -> None:
    for node in function_graph.toposort():
        if isinstance(node.op, Dot) and node.inputs[0].name in basis_names:
            function_graph.replace(node.outputs[0], _BasisProduct().make_node(*node.inputs).out)
