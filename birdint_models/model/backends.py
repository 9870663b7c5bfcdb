"""Samples a model on the backend that the settings choose, or that its priors require."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from birdint_models.engine.cores import count_usable_cores
from birdint_models.model.equations import assemble_model
from birdint_models.model.lattice import Lattice
from birdint_models.model.padding import pad_groups, pad_lattice
from birdint_models.model.recording import Recorder
from birdint_models.model.surveys import Survey
from birdint_models.model.translation import create_problem
from birdint_models.model.unsurveyed import list_surveyed_cells, renumber_cells
from birdint_models.sampling.convergence import Diagnosis
from birdint_models.sampling.numpyro_backend import sample_with_numpyro
from birdint_models.sampling.sampler import Draws, Sampler
from birdint_models.settings import ModelSettings, SamplerSettings


class SamplingResult(NamedTuple):
    draws: Draws
    diagnosis: Diagnosis
    recorder: Recorder
    backend: str
    resumed_seconds: float  # spent before the checkpoint


def sample_model(
    lattice: Lattice,
    surveys: list[Survey],
    options: ModelSettings,
    sampler: SamplerSettings,
    log: logging.Logger,
    checkpoint: Path | None = None,
    fingerprint: str = "",
    held_out: Survey | None = None,
) -> SamplingResult:
    """`held_out` has further rows of a survey, whose log rates are recorded for each draw."""
    backend, resumed_seconds = sampler.backend, 0.0
    if backend == "birdint":
        built = assemble_model(lattice, surveys, options)
        if built.unsupported:
            log.warning(
                "Sampling by NUTS on NumPyro, which is slower, for %s", ", ".join(built.unsupported)
            )
            backend = "numpyro"
    if backend == "numpyro":
        built = assemble_model(lattice, surveys, options, is_for_nuts=True)
        recorder = Recorder(built, lattice, surveys, sampler, held_out)
    else:
        # An autoregression has no independent effect for each cell, so none is removed or added.
        is_reduced = options.spatial is not True
        cells = list_surveyed_cells(lattice, surveys) if is_reduced else np.arange(lattice.shape[0])
        recorder = Recorder(built, lattice, surveys, sampler, held_out, cells)
        padded = pad_lattice(lattice, cells) if is_reduced else lattice
        surveys = [
            pad_groups(renumber_cells(survey, cells, len(lattice.years)), padded.shape[0])
            for survey in surveys
        ]
        built = assemble_model(padded, surveys, options)

    n_workers = min(sampler.chains, count_usable_cores())
    with threadpool_limits(1), ThreadPoolExecutor(n_workers) as pool:
        record, diagnose = recorder.record_draws, partial(recorder.diagnose_convergence, pool)
        if backend == "numpyro":
            names = recorder.variable_names
            draws, diagnosis = sample_with_numpyro(
                built.model, names, sampler, record, diagnose, log
            )
        else:
            problem, reference = create_problem(built, surveys)
            del built  # it holds a copy of every row
            run = Sampler(problem, sampler, pool, log, checkpoint, fingerprint)
            draws, diagnosis = run.sample_posterior(reference, record, diagnose)
            resumed_seconds = run.resumed_seconds
    return SamplingResult(draws, diagnosis, recorder, backend, resumed_seconds)
