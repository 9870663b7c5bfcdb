"""Parameters and their priors as data, and the priors that `[model.priors]` sets."""

import difflib
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.distributions.transforms import _default_transform

from birdint_models.errors import InputError
from birdint_models.model.evaluation import INTERPRETER
from birdint_models.settings import ModelSettings

N_SUMMARY_DRAWS = 4000
REAL_LINE, POSITIVE, UNIT_INTERVAL = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)


@dataclass(frozen=True)
class Prior:
    distribution: str  # the name of a continuous PyMC distribution
    arguments: tuple[tuple[str, float], ...]

    @classmethod
    def create(cls, distribution: str, **arguments: float) -> Prior:
        return cls(distribution, tuple(sorted(arguments.items())))

    def add_to_model(self, name: str, **options: Any) -> Any:
        return getattr(pm, self.distribution)(name, **dict(self.arguments), **options)


VAGUE_NORMAL = Prior.create("Normal", mu=0.0, sigma=10.0)
VAGUE_INVERSE_GAMMA = Prior.create("InverseGamma", alpha=0.01, beta=0.01)


@dataclass(frozen=True)
class Parameter:
    """A variable whose prior depends on no other variable."""

    name: str
    prior: Prior = VAGUE_NORMAL
    support: tuple[float, float] = REAL_LINE
    initial_value: float = 0.0
    # If so, `variance_prior = "inverse_gamma"` puts that prior on the parameter's square.
    follows_variance_prior: bool = False

    @property
    def variance_name(self) -> str | None:
        """The name under which a standard deviation can be given a prior on its square."""
        return self.name.replace("sd_", "variance_", 1) if self.name.startswith("sd_") else None


def declare_sd(name: str, scale: float, follows_variance_prior: bool = True) -> Parameter:
    prior = Prior.create("HalfNormal", sigma=scale)
    return Parameter(f"sd_{name}", prior, POSITIVE, scale / 3, follows_variance_prior)


class PriorSummary(NamedTuple):
    support: tuple[float, float]
    quantiles: np.ndarray  # at -2, -1, 0, 1 and 2 standard normal deviates


class ResolvedPrior(NamedTuple):
    name: str  # of the free variable: the parameter, or its variance
    prior: Prior
    initial_value: float
    summary: PriorSummary | None  # None for a default prior


def resolve_prior(parameter: Parameter, options: ModelSettings) -> ResolvedPrior:
    initial_values = {parameter.name: parameter.initial_value}
    if variance_name := parameter.variance_name:
        initial_values[variance_name] = parameter.initial_value**2
    match [name for name in initial_values if name in options.priors]:
        case [name]:
            setting = options.priors[name]
            prior = Prior.create(setting.distribution, **(setting.model_extra or {}))
            summary = _summarise_prior(name, prior)
            if (
                summary.support[0] < parameter.support[0]
                or summary.support[1] > parameter.support[1]
            ):
                raise InputError(
                    f"model.priors.{name}: the prior must lie within {parameter.support}; "
                    f"{prior.distribution} has the support {summary.support}."
                )
            initial_value = np.clip(initial_values[name], *summary.quantiles[[0, -1]])
            return ResolvedPrior(name, prior, float(initial_value), summary)
        case [first, second]:
            raise InputError(f"model.priors sets both {first} and {second}. Keep one.")
    if (
        variance_name
        and parameter.follows_variance_prior
        and options.variance_prior == "inverse_gamma"
    ):
        return ResolvedPrior(
            variance_name, VAGUE_INVERSE_GAMMA, initial_values[variance_name], None
        )
    return ResolvedPrior(parameter.name, parameter.prior, parameter.initial_value, None)


def check_priors(parameters: Iterable[Parameter], options: ModelSettings) -> None:
    """Refuse an invalid prior, and a prior of a parameter that is not among `parameters`."""
    by_name = {parameter.name: parameter for parameter in parameters}
    for name in options.priors.keys() - by_name - {p.variance_name for p in by_name.values()}:
        similar = difflib.get_close_matches(name, by_name, n=1)
        raise InputError(
            f"model.priors.{name}: no such parameter under these [model] settings"
            + (f" (did you mean {similar[0]}?)" if similar else "")
            + f". They are {', '.join(by_name)}."
        )
    for parameter in by_name.values():
        resolve_prior(parameter, options)


@cache
def _summarise_prior(name: str, prior: Prior) -> PriorSummary:
    family: Any = getattr(pm, prior.distribution, None)
    if pm.Continuous not in getattr(family, "__mro__", ()):
        raise InputError(
            f"model.priors.{name}: distribution must name a continuous PyMC distribution, such as "
            f"HalfNormal, Exponential, Gamma, Beta, Normal or StudentT; got {prior.distribution!r}."
        )
    # PyMC ignores an argument that it does not know.
    parameters = inspect.signature(family.dist).parameters.values()
    known = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    if unknown := dict(prior.arguments).keys() - known:
        raise InputError(
            f"model.priors.{name}: {prior.distribution} has no argument {min(unknown)}. "
            f"Its arguments are {', '.join(known)}."
        )
    try:
        variable = family.dist(**dict(prior.arguments))
        draws = pm.draw(
            family.dist(**dict(prior.arguments), size=N_SUMMARY_DRAWS),
            random_seed=0,
            mode=INTERPRETER,
        )
        quantiles = np.quantile(draws, [0.023, 0.159, 0.5, 0.841, 0.977], method="nearest")
        log_density = pm.logp(variable, quantiles[2]).eval(mode=INTERPRETER)
        if not (np.isfinite(log_density) and quantiles[0] < quantiles[-1]):
            raise ValueError("it has no finite density")
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"model.priors.{name}: {prior.distribution} cannot be used with "
            f"{dict(prior.arguments)}: {str(error).splitlines()[0]}"
        ) from None
    support = REAL_LINE
    if transform := _default_transform(variable.owner.op, variable):
        bounds = transform.backward(np.array(REAL_LINE), *variable.owner.inputs)
        lower, upper = np.sort(bounds.eval(mode=INTERPRETER))
        support = float(lower), float(upper)
    return PriorSummary(support, quantiles)
