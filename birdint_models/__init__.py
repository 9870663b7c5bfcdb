"""Birdint as a library. Names load on first use, so the command line starts without PyMC."""

from importlib import import_module
from typing import Any

_MODULE_BY_NAME = {
    "CountSurvey": "model.data",
    "Covariate": "model.data",
    "GroupIndicator": "results.groups",
    "InputError": "errors",
    "ModelSettings": "settings",
    "PAPER_MODEL": "settings",
    "SamplerSettings": "settings",
    "SurveyData": "model.data",
    "build_cells": "model.tables",
    "cell_table": "results.cells",
    "compare_scores": "model.scores",
    "covariate_table": "results.covariates",
    "cross_validate": "model.cross_validation",
    "fit": "model.fitting",
    "index_draws": "results.trends",
    "index_table": "results.trends",
    "list_omitted_trends": "results.trends",
    "locate_surveys": "model.tables",
    "open_posterior": "model.posterior",
    "parameter_table": "results.cells",
    "plot_map": "report.plots",
    "plot_trajectory": "report.plots",
    "predictive_table": "results.cells",
    "read_covariate": "model.tables",
    "save_posterior": "model.posterior",
    "score_held_out_runs": "model.cross_validation",
    "trend_draws": "results.trends",
    "trend_table": "results.trends",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
