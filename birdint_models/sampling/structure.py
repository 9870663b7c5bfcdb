"""What the sampler is told about a model: the block of each variable, and the observed counts.

The log rate of a row is `field[field_index] + offset + covariates @ coefficients +
group_totals[group]`. The field has one value per unit and time, and is linear in the effects.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from jax import Array

type Values = dict[str, Any]  # arrays, by variable name


class Block(Enum):
    HYPERPARAMETER = auto()  # a positive or bounded scalar
    GLOBAL = auto()  # a few effects that any unit may depend on
    UNIT_BASIS = auto()  # coefficients of basis functions over the units
    UNIT = auto()  # one effect per unit
    UNIT_TIME = auto()  # one effect per unit and time
    GROUP = auto()  # one effect per group of a response's rows, or per parent (declared first)
    ROW = auto()  # one effect per row, which the likelihood integrates out


@dataclass(frozen=True)
class Variable:
    """A free variable of the PyMC model. Effects have a zero-mean normal prior by default."""

    name: str
    block: Block
    shape: tuple[int, ...] = ()
    # The data variable with a level's orthonormal prior basis, or with units by basis functions.
    basis: str | None = None
    level: str | None = None  # the shared unit effect that this one is added to
    is_dense: bool = False  # whether the likelihood couples different units' effects
    n_coupled_modes: int | None = None  # leading modes that are conditioned jointly; None is all
    is_shared: bool = True  # whether every response's field includes the effect
    may_vanish: bool = True  # whether a hyperparameter's prior has mass near its lower bound
    is_bounded: bool = False  # whether its posterior can reach either end of an interval
    prior_approximation: tuple[float, float] | None = None  # mean and sd, for any other prior


class Likelihood(Protocol):
    """A hashable count distribution. The sum of its three parts is the log probability."""

    def compute_row_terms(
        self,
        count: Array | None,
        log_rate: Array,
        parameters: tuple[Array, ...],
        zero_keep_rate: Array | None,
    ) -> Array:
        """The part that depends on the rate. `count` is None for zeros, and otherwise positive."""

    def compute_count_terms(self, count: Array, parameters: tuple[Array, ...]) -> Array:
        """The part that depends only on a positive count and the parameters."""

    def compute_constants(self, count: np.ndarray) -> np.ndarray:
        """The part that depends only on a positive count."""


@dataclass(frozen=True)
class Response:
    """One table of counts. Its strings name variables of the PyMC model."""

    name: str
    likelihood: Likelihood
    parameters: tuple[str, ...]  # of the likelihood
    field: str
    coefficients: str
    group_totals: str  # each group's effect plus its parent's
    group_effects: str
    groups_span_units: bool  # whether a group's rows are scattered over many units
    parent_effects: str | None = None  # of sets of groups
    group_parents: str | None = None  # the data variable with each group's parent index
    # The names of basis coefficients, and of any matrix by which they shift the parents' effects.
    parent_shifts: tuple[str, str] | None = None


class Observations(NamedTuple):
    """One entry per row of a response."""

    count: Any
    field_index: Any  # unit index times the number of times, plus time index
    group: Any
    covariates: Any  # rows by covariates
    offset: Any
    zero_keep_rate: Any  # probability that the row is kept if its count is 0; None if always 1

    def select_rows(self, indices: np.ndarray | slice) -> Observations:
        return Observations(*(None if part is None else part[indices] for part in self))


@dataclass(frozen=True)
class Structure:
    variables: tuple[Variable, ...]
    responses: tuple[Response, ...]
    basis_names: frozenset[str]  # data that multiply basis coefficients, in single precision

    def list_variables(self, *blocks: Block) -> list[Variable]:
        return [variable for variable in self.variables if variable.block in blocks]

    @property
    def effects(self) -> list[Variable]:
        return [v for v in self.variables if v.block not in (Block.HYPERPARAMETER, Block.ROW)]

    @property
    def polar_pairs(self) -> list[tuple[int, int]]:
        """The indices among the hyperparameters of each `sd_<effect>` whose variances add.

        Those are of groups and their parents, and of a shared level and one response's level.
        """
        indices = {v.name: n for n, v in enumerate(self.list_variables(Block.HYPERPARAMETER))}
        effects = [(each.group_effects, each.parent_effects) for each in self.responses]
        effects += [(v.level, v.name) for v in self.list_variables(Block.UNIT) if v.level][:1]
        names = [(f"sd_{first}", f"sd_{second}") for first, second in effects]
        return [(indices[a], indices[b]) for a, b in names if a in indices and b in indices]

    @property
    def bounded_indices(self) -> list[int]:
        return [n for n, v in enumerate(self.list_variables(Block.HYPERPARAMETER)) if v.is_bounded]

    @property
    def levels(self) -> list[Variable]:
        """The unit effects in the order in which they are conditioned, then the unit-time effect.

        An effect of one response goes first: below a shared effect, it would change that effect's
        conditional variance whenever its own prior variance changed.
        """
        unit_effects = sorted(self.list_variables(Block.UNIT), key=lambda level: level.is_shared)
        return [*unit_effects, *self.list_variables(Block.UNIT_TIME)]
