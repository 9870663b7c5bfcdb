"""Fits one model to one species."""

import json
import logging
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import xarray as xr

from birdint_models.errors import InputError
from birdint_models.model.backends import sample_model
from birdint_models.model.data import SurveyData
from birdint_models.model.posterior import assemble_posterior
from birdint_models.model.specification import check_model_settings
from birdint_models.model.surveys import ModelName, prepare
from birdint_models.model.validation import validate_data
from birdint_models.settings import ModelSettings, SamplerSettings, check_name
from birdint_models.sources.tables.protocol import create_protocol

PACKAGES = ("birdint", "pymc", "pytensor", "jax", "numpyro", "numpy")
LOG = logging.getLogger("birdint")


class ConvergenceWarning(UserWarning):
    """The fit reached its cap on draws without converging."""


def fit(
    data: SurveyData,
    model: ModelName = "bbs",
    options: ModelSettings | None = None,
    sampler: SamplerSettings | None = None,
    *,
    log: logging.Logger = LOG,
    checkpoint: Path | None = None,
    fingerprint: str = "",
) -> xr.DataTree:
    """Sample until converged or capped; the result's `converged` attribute says which.

    A long fit saves its state to `checkpoint`, and resumes from one with the same `fingerprint`.
    """
    started = time.monotonic()
    options, sampler = options or ModelSettings(), sampler or SamplerSettings()
    check_options(data, options)
    lattice, surveys = prepare(data, model, options)
    sizes = ", ".join(f"{len(survey.count):,} {survey.name} rows" for survey in surveys)
    log.info("Fitting the %s model to %s in %d cells", model, sizes, lattice.shape[0])
    if (fitted_years := tuple(lattice.years[[0, -1]])) != tuple(data.years):
        log.warning(
            "The trend has data only from %d to %d; other years are left out", *fitted_years
        )
    draws, diagnosis, recorder, backend, resumed_seconds = sample_model(
        lattice, surveys, options, sampler, log, checkpoint, fingerprint + _dump_versions()
    )
    attributes = {
        "model": model,
        "converged": int(diagnosis.converged),
        "problems": "; ".join(diagnosis.problems),
        "max_r_hat": diagnosis.max_r_hat,
        "min_ess_bulk": diagnosis.min_ess_bulk,
        "min_ess_tail": diagnosis.min_ess_tail,
        "divergences": diagnosis.divergences,
        "seconds": resumed_seconds + time.monotonic() - started,
        "backend": backend,
        "seed": sampler.seed,
        "cell_size_m": data.cell_size_m,
        "study_years": np.array(data.years, int),
        "settings": json.dumps(
            {
                "model": options.model_dump(),
                "sampler": sampler.model_dump(),
                "flocking": data.flocking,
            }
        ),
        "versions": _dump_versions(),
    }
    if not diagnosis.converged:
        warnings.warn(f"Not converged: {attributes['problems']}", ConvergenceWarning, stacklevel=2)
    observed = np.array([replicator.observed for replicator in recorder.replicators])
    return assemble_posterior(
        draws, recorder.stored, observed, lattice, surveys, data.bcr_shares, attributes
    )


def check_options(data: SurveyData, options: ModelSettings) -> None:
    """Against every survey and covariate in `data`, whichever model uses them."""
    surveys = validate_data(data).other_surveys if data.other_surveys else {}
    protocols = {n: create_protocol(s.rows, s.effort, s.covariates) for n, s in surveys.items()}
    for name in (*surveys, *data.covariates):
        try:
            check_name(name)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name!r}: {error}.") from None
    scales = {name: (("abundance", "trend"), 1.0) for name in data.covariates}
    check_model_settings(options, protocols, scales)


def _dump_versions() -> str:
    return json.dumps({package: version(package) for package in PACKAGES})
