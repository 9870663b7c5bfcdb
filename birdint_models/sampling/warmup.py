"""Adapts the reparameterization and the step size, which are then fixed."""

import logging
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from birdint_models.sampling.chain import ChainState, Density, advance_chain
from birdint_models.sampling.problem import SamplingProblem, compute_log_mean
from birdint_models.sampling.reparameterization import (
    HyperparameterTransform,
    Reparameterization,
    invert_link,
)
from birdint_models.sampling.structure import Block, Values

N_NEWTON_STEPS = 5
NEWTON_STEP_FRACTIONS = (1, 0.5, 0.25, 0.1, 0.03, 0)
MAX_NEWTON_STEP = 1.5  # in a row's log rate
WINDOW_LENGTHS = (6, 10, 16, 24, 60)  # draws per chain between one expansion and the next
FINAL_WINDOW_LENGTH = 40
# Below this step size the chains have moved too little for a good expansion, so the last repeats.
MIN_ADAPTED_STEP_SIZE, MAX_EXTRA_WINDOWS = 0.08, 4
N_EXPANSION_DRAWS = 32
N_CURVATURE_DRAWS = 8
FINITE_DIFFERENCE_STEP = 0.1
RIDGE_PENALTY = 1.0  # on slopes that are fitted to only `N_CURVATURE_DRAWS` draws
MAX_STRETCH = 1.0  # on a log sd; early estimates can be 50 times this
MIN_EIGENVALUE = 0.01  # of the hyperparameters' Hessian
TARGET_ACCEPTANCE = 0.87
INITIAL_STEP_SIZE, MAX_STEP_SIZE = 0.15, 0.5
MIN_USABLE_STEP_SIZE = 1e-4  # below it, hours of sampling would end unconverged
MAX_WARMUP_LEAPFROG_STEPS = 48  # in high-curvature regions, many short trajectories adapt faster

type Generators = list[np.random.Generator]  # one per chain


class SamplerState(NamedTuple):
    density: Density
    chains: list[ChainState]
    step_size: float


class _WindowDraws(NamedTuple):
    values: list[Values]  # about `N_EXPANSION_DRAWS`, from all chains
    hyperparameters: np.ndarray  # every draw after the first quarter


def build_initial_reparameterization(problem: SamplingProblem) -> Reparameterization:
    start = problem.stack_hyperparameters(problem.initial_values)
    scale, n_hyper = np.exp(start) / 16, len(start)
    zeros = np.zeros((n_hyper, problem.graph.dimension - n_hyper), np.float32)
    hyper = HyperparameterTransform(scale, invert_link(start, scale), np.eye(n_hyper), zeros, zeros)
    values, _ = problem.evaluate_variables(problem.initial_values)
    return problem.fit_reparameterization([values], hyper, MAX_NEWTON_STEP)


def initialize_chains(
    problem: SamplingProblem, generators: Generators, pool: Executor
) -> SamplerState:
    """Find the effects' mode at the initial variances, and disperse the chains about it."""
    origin = np.zeros(problem.graph.dimension, np.float32)
    density = Density(problem, build_initial_reparameterization(problem))
    compilation = pool.submit(density.evaluate_potential, origin)
    density.transform_position(origin)  # the two programs compile side by side
    compilation.result()
    hyper = density.reparameterization.hyperparameters
    centre = _search_newton_step(density, problem.initial_values)
    for _ in range(N_NEWTON_STEPS):
        mode, _ = density.transform_position(centre)
        density = Density(problem, problem.fit_reparameterization([mode], hyper, MAX_NEWTON_STEP))
        centre = _search_newton_step(density, mode)
    offsets = (0.7 * random.standard_normal(len(origin), np.float32) for random in generators)
    starts = [density.transform_position(centre + offset)[0] for offset in offsets]
    density = _fit_hyperparameter_transform(problem, density.reparameterization, starts, None, pool)
    return SamplerState(density, _initialize_states(density, starts), INITIAL_STEP_SIZE)


def _search_newton_step(density: Density, values: Values) -> np.ndarray:
    """The best position on the line from `values` to the origin, which is the full Newton step.

    That step overshoots where a unit's uncoupled modes rest on large counts in a few years.
    """
    start = density.invert_transform(values)
    positions = [(1 - fraction) * start for fraction in NEWTON_STEP_FRACTIONS]
    potentials = [density.evaluate_potential(each).potential_energy for each in positions]
    return positions[np.nanargmin(potentials)]


def run_warmup(
    state: SamplerState, generators: Generators, pool: Executor, log: logging.Logger
) -> SamplerState:
    lengths = (*WINDOW_LENGTHS, *WINDOW_LENGTHS[-1:] * MAX_EXTRA_WINDOWS)
    for number, length in enumerate(lengths, 1):
        state, draws = _run_window(state, generators, length, pool)
        log.info("Warm-up %d: step size %.3f", number, state.step_size)
        density = _adapt_density(state.density, draws, pool)
        chains = _initialize_states(density, [chain.values for chain in state.chains])
        state = SamplerState(density, chains, state.step_size)
        if number >= len(WINDOW_LENGTHS) and state.step_size >= MIN_ADAPTED_STEP_SIZE:
            break
    state, _ = _run_window(state, generators, FINAL_WINDOW_LENGTH, pool)
    if state.step_size < MIN_USABLE_STEP_SIZE:
        raise RuntimeError(
            f"Warm-up ended with step size {state.step_size:.1g}, at which the chains cannot move. "
            "Try another sampler.seed."
        )
    return state


def _initialize_states(density: Density, points: list[Values]) -> list[ChainState]:
    return [density.initialize_state(density.invert_transform(values)) for values in points]


def _run_window(
    state: SamplerState, generators: Generators, length: int, pool: Executor
) -> tuple[SamplerState, _WindowDraws]:
    """Advance every chain while adapting its step size by stochastic approximation."""
    density, n_kept = state.density, max(2, N_EXPANSION_DRAWS // len(generators))
    kept_indices = np.linspace(length // 4, length - 1, n_kept).round()

    def run_chain(chain: ChainState, random: np.random.Generator) -> tuple:
        log_step_sizes, draws, hyperparameters = [np.log(state.step_size)], [], []
        n_sign_changes, error = 0, 0.0
        for index in range(length):
            step_size = np.exp(log_step_sizes[-1])
            chain, info = advance_chain(
                density,
                chain,
                random,
                step_size,
                max_steps=MAX_WARMUP_LEAPFROG_STEPS,
                may_retry=False,
            )
            previous, error = error, info.acceptance_rate - TARGET_ACCEPTANCE
            # The gain falls only when `error` changes sign, so a very small step size recovers.
            n_sign_changes += previous * error < 0
            log_step_size = log_step_sizes[-1] + error / (2 * n_sign_changes + 2) ** 0.6
            log_step_sizes.append(min(log_step_size, np.log(MAX_STEP_SIZE)))
            hyperparameters.append(density.problem.stack_hyperparameters(chain.values))
            if index in kept_indices:
                draws.append(chain.values)
        return chain, np.mean(log_step_sizes[length // 2 :]), draws, hyperparameters[length // 4 :]

    results = pool.map(run_chain, state.chains, generators)
    chains, log_step_sizes, draws, hyperparameters = zip(*results, strict=True)
    pooled = [draw for chain_draws in draws for draw in chain_draws]
    state = SamplerState(density, list(chains), float(np.exp(np.mean(log_step_sizes))))
    return state, _WindowDraws(pooled, np.concatenate(hyperparameters))


def _adapt_density(density: Density, draws: _WindowDraws, pool: Executor) -> Density:
    problem = density.problem
    lower, upper = np.quantile(np.exp(draws.hyperparameters), [0.25, 0.75], axis=0)
    may_vanish = [v.may_vanish for v in problem.structure.list_variables(Block.HYPERPARAMETER)]
    # A log link suits a prior without mass near zero, and a small `scale` approximates one.
    scale = np.where(may_vanish, upper - lower, 0).clip(upper / 100) / 5
    coordinates = invert_link(draws.hyperparameters, scale)
    zeros = np.zeros_like(density.reparameterization.hyperparameters.shear)
    factor = 3 * np.eye(len(scale))
    centre = invert_link(compute_log_mean(draws.hyperparameters), scale)
    hyper = HyperparameterTransform(scale, centre, factor, zeros, zeros)
    reparameterization = problem.fit_reparameterization(draws.values, hyper)
    subset = draws.values[:: -max(1, len(draws.values) // N_CURVATURE_DRAWS)]
    return _fit_hyperparameter_transform(problem, reparameterization, subset, coordinates, pool)


def _fit_hyperparameter_transform(
    problem: SamplingProblem,
    reparameterization: Reparameterization,
    draws: list[Values],
    sampled_coordinates: np.ndarray | None,
    pool: Executor,
) -> Density:
    """Estimate the Hessian between hyperparameters and latent coordinates by finite differences,
    and set `shear` and `stretch` to cancel it.
    """
    hyper = reparameterization.hyperparameters
    n_hyper, inverse_factor = len(hyper.centre), np.linalg.inv(hyper.covariance_factor)

    def build_density(hyper: HyperparameterTransform) -> Density:
        return Density(problem, reparameterization._replace(hyperparameters=hyper))

    def estimate_hessian(density: Density, draw: Values) -> tuple[np.ndarray, np.ndarray]:
        position = density.invert_transform(draw)
        offsets = FINITE_DIFFERENCE_STEP * np.eye(n_hyper, len(position), dtype=np.float32)
        gradients = np.array([density.evaluate_potential(position + d).z_grad for d in offsets])
        differences = gradients - density.evaluate_potential(position).z_grad
        return position, inverse_factor.T @ differences / FINITE_DIFFERENCE_STEP

    def estimate_hessians(hyper: HyperparameterTransform) -> list[np.ndarray]:
        pairs = pool.map(partial(estimate_hessian, build_density(hyper)), draws)
        return [np.array(part) for part in zip(*pairs, strict=True)]

    log_values = np.array([problem.stack_hyperparameters(draw) for draw in draws])
    link_slope = special.expit(invert_link(log_values, hyper.scale)).mean(axis=0)
    link_slope = link_slope[:, None].astype(np.float32)
    positions, hessians = estimate_hessians(hyper)
    intercept, slope = _fit_lines(positions[..., n_hyper:], hessians[..., n_hyper:])
    # Each cross-derivative is linear in its coordinate: the intercept is a change of its mean, and
    # the slope a change of its precision.
    stretch = np.clip(-slope / 2 / link_slope, -MAX_STRETCH, MAX_STRETCH)
    adapted = hyper._replace(shear=-intercept / link_slope, stretch=stretch)
    # Draws far from the typical set can give a transform that overflows. The next window refits it.
    if np.isfinite(adapted_hessians := estimate_hessians(adapted)[1]).all():
        hyper, hessians = adapted, adapted_hessians
    hessian = hessians.mean(axis=0)[:, :n_hyper] @ inverse_factor
    eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.T) / 2)
    factor = eigenvectors / np.sqrt(np.maximum(np.abs(eigenvalues), MIN_EIGENVALUE))
    if sampled_coordinates is not None and len(sampled_coordinates) > 3 * n_hyper:
        covariance = np.cov(np.linalg.solve(factor, sampled_coordinates.T))
        variances, eigenvectors = np.linalg.eigh((covariance + np.diag(np.diag(covariance))) / 2)
        factor = factor @ eigenvectors * np.sqrt(np.clip(variances, 1, 6))
    return build_density(hyper._replace(covariance_factor=factor))


def _fit_lines(positions: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
    """Intercepts and slopes of (draw, hyperparameter, coordinate) on (draw, coordinate)."""
    mean = positions.mean(axis=0)
    centred = positions - mean
    sum_of_squares = np.square(centred).sum(axis=0) + RIDGE_PENALTY
    slope = np.einsum("dc,dhc->hc", centred, derivatives) / sum_of_squares
    return np.array([derivatives.mean(axis=0) - slope * mean, slope], np.float32)
