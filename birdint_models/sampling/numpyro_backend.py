"""Samples any PyMC model by NUTS on NumPyro, until it has converged or reached `max_draws`."""

import logging
from collections.abc import Collection

import numpy as np
import pymc as pm

from birdint_models.sampling.chain import TransitionInfo
from birdint_models.sampling.convergence import Diagnosis, diverges_too_often
from birdint_models.sampling.sampler import DiagnoseFunction, Draws, RecordFunction, stack_records
from birdint_models.settings import SamplerSettings

N_WARMUP_DRAWS = 1000
TARGET_ACCEPTANCES = (0.9, 0.97, 0.995)  # the next is used after too many divergences


def sample_with_numpyro(
    model: pm.Model,
    variable_names: Collection[str],
    settings: SamplerSettings,
    record: RecordFunction,
    diagnose: DiagnoseFunction,
    log: logging.Logger,
) -> tuple[Draws, Diagnosis]:
    """`pm.sample` cannot extend its chains, so each further attempt starts again."""
    n_draws, acceptances = min(settings.draws, settings.max_draws), list(TARGET_ACCEPTANCES)
    while True:
        log.info("NUTS on NumPyro: %d draws a chain, target_accept %g", n_draws, acceptances[0])
        trace = pm.sample(
            n_draws,
            tune=N_WARMUP_DRAWS,
            chains=settings.chains,
            random_seed=settings.seed,
            model=model,
            var_names=sorted(variable_names),
            nuts_sampler="numpyro",
            # Parallel chains need XLA devices that can only be set before JAX starts.
            nuts={"target_accept": acceptances[0], "chain_method": "sequential"},
            quiet=True,
            compute_convergence_checks=False,
        )
        values = {name: trace["posterior"][name].to_numpy() for name in variable_names}
        chains = (
            {n: array[chain] for n, array in values.items()} for chain in range(settings.chains)
        )
        draws = stack_records([record(chain, index, 0) for index, chain in enumerate(chains)])
        draws |= {name: np.asarray(trace["sample_stats"][name]) for name in TransitionInfo._fields}
        if diverges_too_often(draws["diverging"]) and len(acceptances) > 1:
            del acceptances[0]
            continue
        diagnosis = diagnose(draws, n_draws < settings.max_draws)
        if diagnosis.converged or n_draws >= settings.max_draws:
            return draws, diagnosis
        log.info("Restarting with longer chains, since %s", "; ".join(diagnosis.problems))
        n_draws = min(2 * n_draws, settings.max_draws)
