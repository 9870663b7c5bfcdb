"""Count distributions. A subclass of `CountFamily` is available as `model.counts = "<name>"`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from jax import Array
from jax.scipy.special import gammaln
from pytensor.tensor import TensorVariable
from scipy import special

from birdint_models.errors import InputError
from birdint_models.model import lognormal
from birdint_models.model.builder import ModelBuilder
from birdint_models.model.priors import Parameter, Prior, declare_sd

DISPERSION_SCALE = 1.5  # of the half-normal prior
MAX_RATE = 1e15  # NumPy cannot draw from a Poisson distribution with a much larger one


@dataclass(frozen=True)
class CountFamily(ABC):
    """A distribution of counts with a log rate and any scalar `parameters`.

    Only the three abstract methods are required. The others make the sampler faster.
    """

    name: ClassVar[str]

    def declare_parameters(self, survey_name: str) -> tuple[Parameter, ...]:
        return ()

    @abstractmethod
    def build_distribution(self, log_rate: TensorVariable, *parameters: Any) -> TensorVariable:
        """An unnamed PyMC distribution."""

    @abstractmethod
    def compute_log_kernel(self, count: Array, log_rate: Array, *parameters: Any) -> Array:
        """The log probability in JAX, less the count terms and constants. Both are 0 at count 0."""

    @abstractmethod
    def draw_counts(
        self, rate: np.ndarray, random: np.random.Generator, *parameters: Any
    ) -> np.ndarray:
        """One count per rate."""

    def compute_count_terms(self, count: Array, *parameters: Any) -> Array:
        """Terms without the rate, which are computed once for each distinct positive count."""
        return jnp.zeros_like(count)

    def compute_constants(self, count: np.ndarray) -> np.ndarray:
        """Terms of a positive count alone, which the sampler skips."""
        return np.zeros(count.shape)

    def compute_positive_probability(self, log_rate: Array, *parameters: Any) -> Array:
        return -jnp.expm1(self.compute_log_kernel(jnp.zeros_like(log_rate), log_rate, *parameters))

    def build_zero_probability(self, log_rate: TensorVariable, *parameters: Any) -> TensorVariable:
        return pt.exp(pm.logp(self.build_distribution(log_rate, *parameters), 0))

    def add_row_effects(
        self, builder: ModelBuilder, survey_name: str, log_rate: TensorVariable, *parameters: Any
    ) -> TensorVariable:
        """The log rate with any latent noise that PyMC samples and the other methods integrate."""
        return log_rate


class Poisson(CountFamily):
    name = "poisson"

    def build_distribution(self, log_rate: TensorVariable, *parameters: Any) -> TensorVariable:
        return pm.Poisson.dist(pt.exp(log_rate))

    def compute_log_kernel(self, count: Array, log_rate: Array, *parameters: Any) -> Array:
        return count * log_rate - jnp.exp(log_rate)

    def draw_counts(
        self, rate: np.ndarray, random: np.random.Generator, *parameters: Any
    ) -> np.ndarray:
        return random.poisson(np.minimum(rate, MAX_RATE))

    def compute_constants(self, count: np.ndarray) -> np.ndarray:
        return -special.gammaln(count + 1)

    def compute_positive_probability(self, log_rate: Array, *parameters: Any) -> Array:
        return -jnp.expm1(-jnp.exp(log_rate))


class NegativeBinomial(Poisson):
    """The variance is `rate + (sd * rate) ** 2`."""

    name = "negative_binomial"

    def declare_parameters(self, survey_name: str) -> tuple[Parameter, ...]:
        return (declare_sd(f"{survey_name}_count", DISPERSION_SCALE, follows_variance_prior=False),)

    def build_distribution(self, log_rate: TensorVariable, *parameters: Any) -> TensorVariable:
        return pm.NegativeBinomial.dist(mu=pt.exp(log_rate), alpha=parameters[0] ** -2)

    def compute_log_kernel(self, count: Array, log_rate: Array, *parameters: Any) -> Array:
        [sd] = parameters
        return count * log_rate - (count + sd**-2) * jnp.log1p(jnp.exp(log_rate) * sd**2)

    def draw_counts(
        self, rate: np.ndarray, random: np.random.Generator, *parameters: Any
    ) -> np.ndarray:
        variance = parameters[0] ** 2
        return super().draw_counts(rate * random.gamma(1 / variance, variance, len(rate)), random)

    def compute_count_terms(self, count: Array, *parameters: Any) -> Array:
        """log(gamma(count + shape) / (gamma(shape) * shape**count))."""
        shape = parameters[0] ** -2
        # Near the Poisson limit the exact form cancels catastrophically, and tends to c / shape.
        capped = jnp.minimum(shape, 1e8)
        return (
            (gammaln(count + capped) - gammaln(capped) - count * jnp.log(capped)) * capped / shape
        )

    def compute_positive_probability(self, log_rate: Array, *parameters: Any) -> Array:
        [sd] = parameters
        return -jnp.expm1(-jnp.log1p(jnp.exp(log_rate) * sd**2) * sd**-2)


class PowerNegativeBinomial(Poisson):
    """The variance is `rate + sd**2 * rate**power`, with `power` from 1 to 2."""

    name = "power_negative_binomial"

    def declare_parameters(self, survey_name: str) -> tuple[Parameter, ...]:
        uniform = Prior.create("Uniform", lower=1.0, upper=2.0)
        power = Parameter(f"power_{survey_name}_count", uniform, (1.0, 2.0), initial_value=1.5)
        return *NegativeBinomial().declare_parameters(survey_name), power

    def build_distribution(self, log_rate: TensorVariable, *parameters: Any) -> TensorVariable:
        sd, power = parameters
        return pm.NegativeBinomial.dist(
            mu=pt.exp(log_rate), alpha=pt.exp((2 - power) * log_rate) / sd**2
        )

    def compute_log_kernel(self, count: Array, log_rate: Array, *parameters: Any) -> Array:
        shape, log_inflation = self._compute_dispersion(log_rate, *parameters)
        return (
            _compute_log_rising_ratio(count, shape)
            + count * log_rate
            - (count + shape) * log_inflation
        )

    def draw_counts(
        self, rate: np.ndarray, random: np.random.Generator, *parameters: Any
    ) -> np.ndarray:
        sd, power = parameters
        return super().draw_counts(
            random.gamma(rate ** (2 - power) / sd**2, sd**2 * rate ** (power - 1)), random
        )

    def compute_positive_probability(self, log_rate: Array, *parameters: Any) -> Array:
        shape, log_inflation = self._compute_dispersion(log_rate, *parameters)
        return -jnp.expm1(-shape * log_inflation)

    def _compute_dispersion(self, log_rate: Array, sd: Array, power: Array) -> tuple[Array, Array]:
        """The gamma shape, and the log of the variance over the mean."""
        return jnp.exp((2 - power) * log_rate) * sd**-2, jnp.log1p(
            sd**2 * jnp.exp((power - 1) * log_rate)
        )


def _compute_log_rising_ratio(count: Array, shape: Array) -> Array:
    """log(gamma(count + shape) / (gamma(shape) * shape**count)), to within 1e-5.

    Stirling's series at `shape + 3`. A difference of log gammas would cancel in single precision.
    """
    low, high = shape + 3, shape + 3 + count
    series = (1 / high - 1 / low) / 12 - ((1 / high) ** 3 - (1 / low) ** 3) / 360
    recurrence = (1 + count / shape) * (1 + count / (shape + 1)) * (1 + count / (shape + 2))
    leading = (high - 0.5) * jnp.log1p(count / low) + count * (jnp.log1p(3 / shape) - 1)
    return leading + series - jnp.log(recurrence)


class PoissonLognormal(Poisson):
    """Poisson with normal noise on each row's log rate, as for flocks."""

    name = "poisson_lognormal"

    def declare_parameters(self, survey_name: str) -> tuple[Parameter, ...]:
        return (declare_sd(f"{survey_name}_count", DISPERSION_SCALE),)

    def add_row_effects(
        self, builder: ModelBuilder, survey_name: str, log_rate: TensorVariable, *parameters: Any
    ) -> TensorVariable:
        return log_rate + builder.add_row_effect(
            f"{survey_name}_noise", parameters[0], log_rate.shape
        )

    def compute_log_kernel(self, count: Array, log_rate: Array, *parameters: Any) -> Array:
        return lognormal.compute_log_kernel(count, log_rate, *parameters)

    def draw_counts(
        self, rate: np.ndarray, random: np.random.Generator, *parameters: Any
    ) -> np.ndarray:
        return super().draw_counts(rate * random.lognormal(0, parameters[0], len(rate)), random)

    def compute_constants(self, count: np.ndarray) -> np.ndarray:
        removed = count * (np.log(count) - 1) - np.log(2 * np.pi) / 2
        return super().compute_constants(count) + removed

    def compute_positive_probability(self, log_rate: Array, *parameters: Any) -> Array:
        return lognormal.compute_positive_probability(log_rate, *parameters)

    def build_zero_probability(self, log_rate: TensorVariable, *parameters: Any) -> TensorVariable:
        noise = np.linspace(-7, 7, 113)
        rates = pt.exp(log_rate[:, None] + parameters[0] * noise)
        return pt.exp(-rates) @ special.softmax(-(noise**2) / 2)


def find_family(name: str) -> CountFamily:
    classes: list[Any] = [CountFamily]
    for parent in classes:
        classes += parent.__subclasses__()
    by_name = {each.name: each for each in classes if "name" in vars(each)}
    if name not in by_name:
        raise InputError(f"model.counts must be one of {', '.join(by_name)}; got {name!r}.")
    return by_name[name]()
