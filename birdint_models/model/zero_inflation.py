"""Adds structural zeros to a count family, and conditions it on the thinning of zeros."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from jax import Array
from pytensor.tensor import TensorVariable

from birdint_models.model.builder import ModelBuilder
from birdint_models.model.families import CountFamily
from birdint_models.model.priors import UNIT_INTERVAL, Parameter, Prior
from birdint_models.sampling.structure import Observations


@dataclass(frozen=True)
class ZeroInflated:
    """Equations 4 and 6, with the indicator summed out. The first parameter is `omega`.

    A row whose zero would have been kept with probability `zero_keep_rate` has its probability
    divided by that of being kept.
    """

    family: CountFamily

    def declare_parameters(self, survey_name: str) -> tuple[Parameter, ...]:
        uniform = Prior.create("Uniform", lower=0.0, upper=1.0)
        omega = Parameter(f"omega_{survey_name}", uniform, UNIT_INTERVAL, initial_value=0.2)
        return omega, *self.family.declare_parameters(survey_name)

    def observe_counts(
        self, builder: ModelBuilder, name: str, log_rate: TensorVariable, rows: Observations
    ) -> None:
        omega, *parameters = map(builder.add_parameter, self.declare_parameters(name))
        noisy_log_rate = self.family.add_row_effects(builder, name, log_rate, *parameters)
        components = [
            pm.DiracDelta.dist(0),
            self.family.build_distribution(noisy_log_rate, *parameters),
        ]
        pm.Mixture(f"{name}_count", pt.stack([omega, 1 - omega]), components, observed=rows.count)
        if rows.zero_keep_rate is not None:
            p_zero = omega + (1 - omega) * self.family.build_zero_probability(log_rate, *parameters)
            pm.Potential(f"{name}_kept", -pt.log1p(-(1 - rows.zero_keep_rate) * p_zero))

    def compute_row_terms(
        self,
        count: Array | None,
        log_rate: Array,
        parameters: tuple[Array, ...],
        zero_keep_rate: Array | None,
    ) -> Array:
        omega, *others = parameters
        p_positive = (1 - omega) * self.family.compute_positive_probability(log_rate, *others)
        if count is None:
            terms = jnp.log1p(-p_positive)
        else:
            terms = self.family.compute_log_kernel(count, log_rate, *others)
        if zero_keep_rate is not None:
            terms -= jnp.log(zero_keep_rate + (1 - zero_keep_rate) * p_positive)
        return terms

    def compute_count_terms(self, count: Array, parameters: tuple[Array, ...]) -> Array:
        omega, *others = parameters
        return jnp.log1p(-omega) + self.family.compute_count_terms(count, *others)

    def compute_constants(self, count: np.ndarray) -> np.ndarray:
        return self.family.compute_constants(count)

    def compute_log_probability(
        self, count: np.ndarray, log_rate: Array, parameters: tuple[Array, ...]
    ) -> Array:
        """Of any counts, without thinning."""
        positive: Any = np.maximum(count, 1).astype(float)
        if_positive = (
            self.compute_row_terms(positive, log_rate, parameters, None)
            + self.compute_count_terms(positive, parameters)
            + self.compute_constants(positive)
        )
        return jnp.where(
            count > 0, if_positive, self.compute_row_terms(None, log_rate, parameters, None)
        )

    def draw_counts(
        self,
        rate: np.ndarray,
        random: np.random.Generator,
        parameters: tuple[Any, ...],
        zero_keep_rate: np.ndarray | None = None,
    ) -> np.ndarray:
        omega, *others = parameters
        counts = self.family.draw_counts(rate, random, *others) * (random.random(len(rate)) > omega)
        # Rejection sampling: each row was kept, so a zero that would be dropped is drawn again.
        pending = np.arange(len(counts))
        while zero_keep_rate is not None and len(pending):
            is_dropped = random.random(len(pending)) > zero_keep_rate[pending]
            pending = pending[(counts[pending] == 0) & is_dropped]
            counts[pending] = self.draw_counts(rate[pending], random, parameters)
        return counts
