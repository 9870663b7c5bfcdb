"""Evaluates parts of a PyMC model with NumPy, at given values of its variables and data."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import Mode
from pytensor.graph import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable, tensor

# These functions run too few times to repay optimisation or compilation.
INTERPRETER = Mode(linker="py", optimizer=None)  # type: ignore[arg-type]


class NumpyFunction:
    """Computes `outputs` from the nearest of their ancestors that are among `known`."""

    def __init__(
        self,
        outputs: Sequence[TensorVariable],
        known: Iterable[TensorVariable],
        is_vectorized: bool = False,
    ) -> None:
        """With `is_vectorized`, the inputs and outputs have a further first axis."""
        known = set(known)
        inputs: dict[Any, Any] = {
            v: tensor(v.name, dtype=v.type.dtype, shape=(None,) * is_vectorized + v.type.shape)
            for v in ancestors(outputs, known)
            if v in known
        }
        replace_inputs = vectorize_graph if is_vectorized else clone_replace
        self.input_names = [str(variable.name) for variable in inputs]
        self._lock = threading.Lock()  # a PyTensor function stores its arguments
        self._function = pytensor.function(
            list(inputs.values()),
            replace_inputs(list(outputs), inputs),
            mode=INTERPRETER,
            allow_input_downcast=True,
        )

    def __call__(self, values: Mapping[str, Any]) -> list[np.ndarray]:
        with self._lock, np.errstate(all="ignore"):  # both branches of a switch are evaluated
            return self._function(*(np.asarray(values[name]) for name in self.input_names))
