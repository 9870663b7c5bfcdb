"""Scores each model on BBS runs that were held out of its fit."""

import logging
from dataclasses import replace
from itertools import islice
from typing import get_args

import jax
import numpy as np
import pandas as pd

from birdint_models.errors import InputError, InsufficientDataError
from birdint_models.model.backends import SamplingResult, sample_model
from birdint_models.model.data import SurveyData
from birdint_models.model.fitting import LOG, check_options
from birdint_models.model.scores import summarise_scores
from birdint_models.model.surveys import ModelName, check_sample_size, prepare
from birdint_models.model.validation import validate_data
from birdint_models.sampling.problem import compute_log_mean
from birdint_models.settings import HoldOutScheme, ModelSettings, SamplerSettings

BLOCK_WIDTH_CELLS = 3
NEVER_HELD_OUT = -1


def cross_validate(
    data: SurveyData,
    folds: int,
    options: ModelSettings | None = None,
    sampler: SamplerSettings | None = None,
    log: logging.Logger = LOG,
    *,
    scheme: HoldOutScheme = "routes",
) -> pd.DataFrame:
    """One row per model, with the mean log predictive density of a held-out run."""
    scores = score_held_out_runs(data, folds, options, sampler, log, scheme=scheme)
    return summarise_scores(scores).assign(scheme=scheme, folds=folds)


def score_held_out_runs(
    data: SurveyData,
    folds: int,
    options: ModelSettings | None = None,
    sampler: SamplerSettings | None = None,
    log: logging.Logger = LOG,
    *,
    scheme: HoldOutScheme = "routes",
    max_folds: int | None = None,
) -> pd.DataFrame:
    """One row per model and held-out run. `row_index` is the run's position in `data.bbs`.

    Folds depend only on the runs and the seed, so scores under different `options` are paired.
    """
    if not (isinstance(folds, int | np.integer) and folds >= 2):
        raise InputError(f"folds must be a whole number, 2 or more; got {folds!r}.")
    if scheme not in get_args(HoldOutScheme):
        raise InputError(f"scheme must be one of {get_args(HoldOutScheme)}; got {scheme!r}.")
    if max_folds is not None and max_folds < 1:
        raise InputError(f"max_folds must be 1 or more; got {max_folds!r}.")
    options, sampler = options or ModelSettings(), sampler or SamplerSettings()
    check_options(data, options)
    data = replace(validate_data(data), allow_no_zeros=True)
    models: list[ModelName] = ["bbs", "joint"] if len(data.get_surveys()) > 1 else ["bbs"]
    prepared = {model: prepare(data, model, options) for model in models}
    run_folds = assign_folds(data, scheme, folds, sampler.seed)
    tables = []
    for fold in islice(np.unique(run_folds[run_folds != NEVER_HELD_OUT]), max_folds):
        indices = np.flatnonzero(run_folds == fold)
        runs = data.bbs.iloc[indices][["route_id", "year", "cell_id", "count"]]
        for model, (lattice, (bbs, *others)) in prepared.items():
            log.info("Holding out fold %d of the %s from the %s model", fold + 1, scheme, model)
            training = [bbs.select_rows(np.flatnonzero(run_folds != fold)), *others]
            training_years = np.unique(training[0].cell_year % len(lattice.years))
            if len(training_years) < 2:
                raise InsufficientDataError(
                    f"Holding out {scheme} in {folds} folds leaves under two years of BBS runs."
                )
            check_sample_size(training, model, len(training_years))
            held_out = bbs.select_rows(indices)
            result = sample_model(lattice, training, options, sampler, log, held_out=held_out)
            tables.append(
                runs.assign(
                    model=model,
                    row_index=indices,
                    fold=fold + 1,
                    log_predictive_density=_compute_log_predictive_density(result),
                    converged=result.diagnosis.converged,
                )
            )
    return pd.concat(tables, ignore_index=True)


def assign_folds(data: SurveyData, scheme: HoldOutScheme, folds: int, seed: int) -> np.ndarray:
    """Each BBS run's fold. `years` has one fold: the last 1 / `folds` of the years with runs."""
    runs = data.bbs
    if scheme == "years":
        years = np.unique(runs["year"])
        return np.where(runs["year"] >= years[-max(1, len(years) // folds)], 0, NEVER_HELD_OUT)
    if scheme == "routes":
        cluster = pd.factorize(runs["route_id"], sort=True)[0]
    else:
        centres = data.cells.set_index("cell_id").loc[runs["cell_id"], ["x_m", "y_m"]].to_numpy()
        blocks = centres // (BLOCK_WIDTH_CELLS * data.cell_size_m)
        cluster = np.unique(blocks, axis=0, return_inverse=True)[1]
    return (np.random.default_rng(seed).permutation(cluster.max() + 1) % folds)[cluster]


def _compute_log_predictive_density(result: SamplingResult) -> np.ndarray:
    """A route and observer with no training run has its effect drawn from the prior."""
    predictor = result.recorder.held_out
    assert predictor
    log_rates = np.concatenate(result.draws["held_out_log_rate"], dtype=float)
    parameters = tuple(result.draws[name].ravel() for name in predictor.model.likelihood_parameters)
    log_probabilities = jax.lax.map(
        lambda draw: predictor.model.likelihood.compute_log_probability(
            predictor.rows.count, *draw
        ),
        (log_rates, parameters),
    )
    return compute_log_mean(np.asarray(log_probabilities))
