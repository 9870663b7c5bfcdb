"""One chain of Hamiltonian Monte Carlo, with partial momentum refreshment (Horowitz 1991)."""

import math
from typing import NamedTuple

import jax
import numpy as np
from numpyro.infer.hmc_util import IntegratorState

from birdint_models.sampling import program
from birdint_models.sampling.problem import SamplingProblem
from birdint_models.sampling.reparameterization import (
    InversionTarget,
    Reparameterization,
    invert_link,
    list_coordinate_blocks,
)
from birdint_models.sampling.rows import ResponseRows
from birdint_models.sampling.structure import Block, Values

# The posterior is near a standard normal: a time of pi / 2 decorrelates its values and squares.
SHORT_INTEGRATION_TIMES = (1.3, 2.0)
# These move the slowest coordinates further, but near pi the others' squares mix badly.
LONG_INTEGRATION_TIMES = (1.3, 4.2)
# The autocorrelation of momentum between draws, with which slow coordinates keep their direction.
MOMENTUM_PERSISTENCE = 0.5
# Multiples of the step size. Groups cause most of the energy error, and are not stored. The top
# blocks have tails that are wider than their Gaussian approximation's.
STEP_SIZE_FACTORS = {Block.GROUP: 0.7} | dict.fromkeys(
    (Block.HYPERPARAMETER, Block.GLOBAL, Block.UNIT_BASIS), 1.15
)
MAX_LEAPFROG_STEPS = 256
RETRY_THRESHOLD, DIVERGENCE_THRESHOLD = 3.0, 1000.0  # of the energy error
N_RETRY_SUBSTEPS = 3


class TransitionInfo(NamedTuple):
    acceptance_rate: float
    n_steps: int
    diverging: bool


class ChainState(NamedTuple):
    integrator_state: IntegratorState
    values: Values  # the model's free variables at the position

    @property
    def position(self) -> np.ndarray:
        return self.integrator_state.z


class Density:
    """The posterior in the coordinates of one reparameterization."""

    def __init__(
        self,
        problem: SamplingProblem,
        reparameterization: Reparameterization,
        rows: dict[str, ResponseRows] | None = None,
    ) -> None:
        self.problem, self.reparameterization = problem, reparameterization
        arrays = program.Arrays(problem.data, rows or problem.rows, reparameterization)
        self._arrays = jax.device_put(arrays)
        blocks, sizes = zip(
            *list_coordinate_blocks(problem.structure, reparameterization), strict=True
        )
        factors = np.array([STEP_SIZE_FACTORS.get(block, 1) for block in blocks], np.float32)
        self._step_size_factors = factors.repeat(sizes)
        origin = np.zeros_like(reparameterization.hyperparameters.centre)
        self._no_target = jax.device_put(InversionTarget(np.False_, origin, problem.zeros))

    def integrate_trajectory(
        self, start: IntegratorState, step_size: float, n_steps: int
    ) -> IntegratorState:
        step_sizes = np.float32(step_size) * self._step_size_factors
        end = program.integrate_model(self.problem.graph, self._arrays, start, step_sizes, n_steps)
        return IntegratorState(*map(np.asarray, end))

    def evaluate_potential(self, position: np.ndarray) -> IntegratorState:
        """The potential energy and its gradient."""
        zeros = np.zeros_like(position)
        return self.integrate_trajectory(
            IntegratorState(position, zeros, np.zeros(()), zeros), 0, 1
        )

    def transform_position(self, position: np.ndarray) -> tuple[Values, float]:
        """The model's free variables, and the log Jacobian."""
        flat, start, values = np.asarray(self._run_transform(position, self._no_target)[0]), 0, {}
        for name, shape in self.problem.graph.free_shapes.items():
            values[name] = flat[start : (start := start + math.prod(shape))].reshape(shape)
        return values, flat[-1]

    def invert_transform(self, values: Values) -> np.ndarray:
        """The position at which the model's variables have these values."""
        problem, hyper = self.problem, self.reparameterization.hyperparameters
        coordinate = invert_link(problem.stack_hyperparameters(values), hyper.scale)
        standard = np.linalg.solve(hyper.covariance_factor, coordinate - hyper.centre)
        effects = {name: np.asarray(values[name], float) for name in problem.zeros}
        target = jax.device_put(InversionTarget(np.True_, standard, effects))
        return np.asarray(
            self._run_transform(np.zeros(problem.graph.dimension, np.float32), target)[1]
        )

    def initialize_state(self, position: np.ndarray) -> ChainState:
        """The next draw takes a new momentum."""
        integrator_state = self.evaluate_potential(position)._replace(r=None)
        return ChainState(integrator_state, self.transform_position(position)[0])

    def _run_transform(
        self, position: np.ndarray, target: InversionTarget
    ) -> tuple[jax.Array, jax.Array]:
        data, _, reparameterization = self._arrays
        return program.transform_model(
            self.problem.graph, data, reparameterization, position, target
        )


def advance_chain(
    density: Density,
    state: ChainState,
    random: np.random.Generator,
    step_size: float,
    integration_times: tuple[float, float] = SHORT_INTEGRATION_TIMES,
    max_steps: int = MAX_LEAPFROG_STEPS,
    may_retry: bool = True,
) -> tuple[ChainState, TransitionInfo]:
    """One transition. A trajectory with a large energy error is retried with shorter steps.

    That is delayed rejection (Modi et al. 2023). Such errors arise where the log rate of a region
    with only zeros reaches the likelihood's steep upper limit.
    """
    step_size *= random.uniform(0.8, 1.2)
    n_steps = int(np.clip(round(random.uniform(*integration_times) / step_size), 1, max_steps))
    momentum = random.standard_normal(len(state.position), np.float32)
    if state.integrator_state.r is not None:
        momentum *= math.sqrt(1 - MOMENTUM_PERSISTENCE**2)
        momentum += MOMENTUM_PERSISTENCE * state.integrator_state.r
    start = state.integrator_state._replace(r=momentum)

    def propose_state(start: IntegratorState, n_substeps: int) -> tuple[IntegratorState, float]:
        end = density.integrate_trajectory(start, step_size / n_substeps, n_steps * n_substeps)
        energy_error = _compute_energy(end) - _compute_energy(start)
        return end, energy_error if np.isfinite(energy_error) else np.inf

    end, energy_error = propose_state(start, 1)
    n_gradients, acceptance_rate = n_steps, math.exp(-max(energy_error, 0))
    is_accepted = random.random() < acceptance_rate
    if may_retry and not is_accepted and energy_error > RETRY_THRESHOLD:
        end, energy_error = propose_state(start, N_RETRY_SUBSTEPS)
        n_gradients += n_steps * N_RETRY_SUBSTEPS
        # For detailed balance, the ratio includes each direction's probability of a retry.
        min_reverse_probability = (
            random.random() * (1 - acceptance_rate) * np.exp(min(energy_error, 50))
        )
        if min_reverse_probability < 1:
            _, reverse_error = propose_state(end._replace(r=-end.r), 1)
            n_gradients += n_steps
            is_accepted = (
                reverse_error > RETRY_THRESHOLD
                and -math.expm1(-reverse_error) > min_reverse_probability
            )
    if is_accepted:
        state = ChainState(end, density.transform_position(end.z)[0])
    else:  # the posterior stays invariant only if a rejection reverses the momentum
        state = state._replace(integrator_state=start._replace(r=-momentum))
    return state, TransitionInfo(acceptance_rate, n_gradients, energy_error > DIVERGENCE_THRESHOLD)


def _compute_energy(state: IntegratorState) -> float:
    return float(state.potential_energy) + float(np.square(state.r, dtype=np.float64).sum()) / 2
