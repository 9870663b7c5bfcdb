"""Runs the chains, on a core each, until they have converged or reached `max_draws`."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from itertools import batched
from pathlib import Path

import jax
import numpy as np

from birdint_models.sampling.chain import (
    LONG_INTEGRATION_TIMES,
    SHORT_INTEGRATION_TIMES,
    ChainState,
    Density,
    advance_chain,
)
from birdint_models.sampling.checkpoint import (
    Checkpoint,
    Progress,
    load_checkpoint,
    save_checkpoint,
)
from birdint_models.sampling.convergence import MAX_DIVERGENT_SHARE, Diagnosis
from birdint_models.sampling.density_check import ReferenceDensity, check_density
from birdint_models.sampling.problem import SamplingProblem
from birdint_models.sampling.structure import Values
from birdint_models.sampling.warmup import (
    SamplerState,
    build_initial_reparameterization,
    initialize_chains,
    run_warmup,
)
from birdint_models.settings import SamplerSettings

BATCH_SIZE = 100  # draws per chain
MAX_RECORDED_VALUES = 400_000  # of the free variables, in one call of a `RecordFunction`
N_SHORT_DRAWS = 1000  # a chain that needs more has slow coordinates, so its trajectories lengthen
STEP_SIZE_FACTOR, MIN_STEP_SIZE = 0.6, 0.07  # after too many divergences
LOG_INTERVAL_SECONDS = 10.0
CHECKPOINT_INTERVAL_SECONDS = 60.0

type Draws = dict[str, np.ndarray]  # each starts with the axes (chain, draw)
# What to keep of consecutive draws, given their values, their chain and the first one's index.
type RecordFunction = Callable[[Values, int, int], Values]
type DiagnoseFunction = Callable[[Draws, bool], Diagnosis]  # given whether draws can be added


class Sampler:
    def __init__(
        self,
        problem: SamplingProblem,
        settings: SamplerSettings,
        pool: Executor,
        log: logging.Logger,
        checkpoint_path: Path | None = None,
        fingerprint: str = "",
    ) -> None:
        self.problem, self.settings, self.pool, self.log = problem, settings, pool, log
        self.checkpoint_path, self.fingerprint = checkpoint_path, fingerprint
        self.generators = [
            np.random.default_rng([settings.seed, n]) for n in range(settings.chains)
        ]
        self.batches: list[Draws] = []
        self.n_required = min(settings.draws, settings.max_draws)
        self.resumed_seconds = 0.0  # spent before the checkpoint
        self.start_time = self.log_time = self.checkpoint_time = time.monotonic()

    @property
    def n_draws(self) -> int:
        return sum(batch["diverging"].shape[1] for batch in self.batches)

    def sample_posterior(
        self, reference: ReferenceDensity, record: RecordFunction, diagnose: DiagnoseFunction
    ) -> tuple[Draws, Diagnosis]:
        resumed = self._resume_from_checkpoint()
        state = resumed or initialize_chains(self.problem, self.generators, self.pool)
        check_density(state.density, [chain.position for chain in state.chains[:2]], reference)
        if not resumed:
            state = run_warmup(state, self.generators, self.pool, self.log)
        while True:
            while self.n_draws < self.n_required and not self._needs_restart(state):
                sample_batch = partial(self._sample_batch, state, record)
                results = self.pool.map(sample_batch, range(self.settings.chains))
                chains, batches = zip(*results, strict=True)
                state = state._replace(chains=list(chains))
                self.batches.append(stack_records(list(batches)))
                self._save_checkpoint_if_due(state)
                self._log_progress_if_due()
            if self._needs_restart(state):
                # More draws would diverge as often, whereas a smaller step size reduces the error.
                state = state._replace(step_size=state.step_size * STEP_SIZE_FACTOR)
                self.batches = []
                self.log.info("Draws diverged: restarting with step size %.3f", state.step_size)
                continue
            draws, can_extend = (
                self._concatenate_batches(),
                self.n_required < self.settings.max_draws,
            )
            diagnosis = diagnose(draws, can_extend)
            if diagnosis.converged or not can_extend:
                return draws, diagnosis
            self.log.info("Extending the chains, since %s", "; ".join(diagnosis.problems))
            self.n_required = min(self.n_required * 3 // 2, self.settings.max_draws)

    def _needs_restart(self, state: SamplerState) -> bool:
        """Whether the required draws would diverge too often even if no later one did."""
        n_divergent = sum(batch["diverging"].sum() for batch in self.batches)
        share = n_divergent / (self.n_required * self.settings.chains)
        return bool(share >= MAX_DIVERGENT_SHARE and state.step_size > MIN_STEP_SIZE)

    def _sample_batch(
        self, state: SamplerState, record: RecordFunction, chain_index: int
    ) -> tuple[ChainState, Draws]:
        # Recomputed as on resuming, so that a resumed fit gives bitwise the same draws.
        chain = state.density.initialize_state(state.chains[chain_index].position)
        random, records = self.generators[chain_index], []
        indices = range(self.n_draws, min(self.n_draws + BATCH_SIZE, self.n_required))
        times = SHORT_INTEGRATION_TIMES if indices[0] < N_SHORT_DRAWS else LONG_INTEGRATION_TIMES
        for run in batched(indices, -(-MAX_RECORDED_VALUES // len(chain.position)), strict=False):
            draws, transitions = [], []
            for _ in run:
                chain, info = advance_chain(state.density, chain, random, state.step_size, times)
                draws.append(chain.values)
                transitions.append(info._asdict())
            kept = record(stack_records(draws), chain_index, run[0])
            records.append(kept | stack_records(transitions))
        return chain, concatenate_records(records)

    def _concatenate_batches(self) -> Draws:
        if len(self.batches) > 1:
            shapes = {n: (len(a), self.n_draws, *a.shape[2:]) for n, a in self.batches[0].items()}
            joined = {n: np.empty(shapes[n], a.dtype) for n, a in self.batches[0].items()}
            start = 0
            while self.batches:  # each is freed once copied, so the draws are never held twice
                batch = self.batches.pop(0)
                end = start + batch["diverging"].shape[1]
                for name, values in joined.items():
                    values[:, start:end] = batch.pop(name)
                start = end
            self.batches = [joined]
        return self.batches[0]

    def _log_progress_if_due(self) -> None:
        now = time.monotonic()
        if now - self.log_time > LOG_INTERVAL_SECONDS:
            self.log.info("Draw %d of %d in each chain", self.n_draws, self.n_required)
            self.log_time = now

    def _save_checkpoint_if_due(self, state: SamplerState) -> None:
        now = time.monotonic()
        if not self.checkpoint_path or now - self.checkpoint_time <= CHECKPOINT_INTERVAL_SECONDS:
            return
        seconds = self.resumed_seconds + now - self.start_time
        generator_states = [random.bit_generator.state for random in self.generators]
        checkpoint = Checkpoint(
            Progress(seconds, state.step_size, self.n_required, generator_states),
            np.array([chain.position for chain in state.chains]),
            jax.tree.leaves(state.density.reparameterization),
            self._concatenate_batches(),
        )
        save_checkpoint(checkpoint, self.checkpoint_path, self.fingerprint)
        self.checkpoint_time = time.monotonic()

    def _resume_from_checkpoint(self) -> SamplerState | None:
        stored = self.checkpoint_path and load_checkpoint(self.checkpoint_path, self.fingerprint)
        if not stored:
            return None
        layout = jax.tree.structure(build_initial_reparameterization(self.problem))
        density = Density(self.problem, jax.tree.unflatten(layout, stored.reparameterization))
        self.resumed_seconds, step_size, self.n_required, generator_states = stored.progress
        self.batches = [stored.draws]
        for random, generator_state in zip(self.generators, generator_states, strict=True):
            random.bit_generator.state = generator_state
        self.log.info("Resuming from a checkpoint at draw %d", self.n_draws)
        return SamplerState(
            density, list(map(density.initialize_state, stored.positions)), step_size
        )


def stack_records(records: list[Values]) -> Draws:
    return {name: np.array([record[name] for record in records]) for name in records[0]}


def concatenate_records(records: list[Values]) -> Draws:
    return {name: np.concatenate([record[name] for record in records]) for name in records[0]}
