"""Compares the compiled sampler's density with a reference, on a sample of the rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from birdint_models.sampling.chain import Density
from birdint_models.sampling.structure import Block, Observations, Values

# The log density of the free variables, on their unconstrained scales, and of the given rows.
type ReferenceDensity = Callable[[Values, Mapping[str, Observations]], float]

ABSOLUTE_TOLERANCE = 0.05
ROUNDING_TOLERANCE = 1e-6  # relative to the terms that are computed in single precision
QUADRATURE_TOLERANCE = 1e-3  # per row, if the likelihood integrates out a row effect


class DensityMismatchError(RuntimeError):
    """The sampler would draw from another posterior than the model's."""


def check_density(
    density: Density, positions: Sequence[np.ndarray], reference: ReferenceDensity
) -> None:
    """Runs the program that will sample, with weight zero on the rows outside the sample."""
    problem = density.problem
    on_sample = Density(problem, density.reparameterization, problem.sample_rows)
    constant, magnitude, n_rows = 0.0, float(problem.graph.dimension), 0
    for response in problem.structure.responses:
        count = problem.samples[response.name].count
        constant += response.likelihood.compute_constants(count[count > 0]).sum()
        magnitude += count @ (10 + np.log1p(count))
        n_rows += len(count)
    tolerance = ABSOLUTE_TOLERANCE + ROUNDING_TOLERANCE * magnitude
    if problem.structure.list_variables(Block.ROW):
        tolerance += QUADRATURE_TOLERANCE * n_rows

    for position in positions:
        values, log_jacobian = on_sample.transform_position(position)
        actual = constant - on_sample.evaluate_potential(position).potential_energy - log_jacobian
        expected = reference(problem.select_free_variables(values), problem.samples)
        if not abs(actual - expected) <= tolerance + ROUNDING_TOLERANCE * abs(expected):
            raise DensityMismatchError(
                f"The sampler's log density is {actual:.3f} and PyMC's is {expected:.3f}, "
                f'on {n_rows} rows (tolerance {tolerance:.3f}). Set sampler.backend = "numpyro".'
            )
