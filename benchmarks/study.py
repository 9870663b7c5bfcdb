"""The simulation study: runs the pipeline on simulated files and scores it against the truth.

Each fit is stored on completion and replicates are the outer loop, so the study can be interrupted
and resumed. Run `python -m benchmarks.study --help` for the options.
"""

import argparse
import hashlib
import json
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.study_report import write_report
from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.engine.step import PartitionContext
from birdint_models.errors import InputError
from birdint_models.io.files import write_atomically
from birdint_models.model.posterior import open_posterior
from birdint_models.model.steps import BBS_FIT, JOINT_FIT
from birdint_models.results.cells import cell_table
from birdint_models.results.trends import trend_table
from birdint_models.settings import (
    PAPER_MODEL,
    ModelSettings,
    Settings,
    load_settings,
)
from birdint_models.simulation.design import BOBWHITE, Design
from birdint_models.simulation.downloads import simulate_downloads
from birdint_models.simulation.realization import Realization
from birdint_models.sources.bbs.species_list import resolve_species

MILD_DESIGN = Design(
    cells=32, routes=96, checklists=32_000, observers=1600, effort_growth=0.25, beta_cell_sd=0.04
)
# Spreads are rounded from fits to real BBS species, and to eBird's Wood Thrushes in Georgia.
BASE_DESIGN = replace(
    MILD_DESIGN,
    alpha_cell_sd=0.7,
    alpha_surface_sd=1.4,
    range_edge=4.0,
    beta_surface_sd=0.04,
    year_sd=0.17,
    shared_year_sd=0.1,
    route_sd=1.5,
    route_observer_sd=0.6,
    overdispersion=0.15,
    bbs_zero_inflation=0.01,
    ebird_zero_inflation=0.02,
    ebird_observer_sd=0.9,
    ebird_cell_sd=0.35,
    habitat_sd=0.8,
)
DESIGNS = {"realistic": BASE_DESIGN, "mild": MILD_DESIGN}
GOOD_HABITAT = {"habitat_preference": 0.6}
MIN_HABITAT_SD = 0.5  # in a scenario with a `habitat_preference`
RARE_SPECIES = replace(BOBWHITE, birds_per_route=0.4, birds_per_checklist=0.015)
SCENARIOS = {  # changes to the design
    "steady": {"effort_growth": 0.0},
    "growth": {},
    "good-habitat": GOOD_HABITAT,
    "poor-habitat": {"habitat_preference": -0.6},
    "spreading": GOOD_HABITAT | {"spreading": 0.7},
    "drifting": {"ebird_trend_sd": 0.1},
    "improving": {"observer_improvement": 0.02},
    "overdispersed": {"overdispersion": 0.7},
    "rare": {"species": (RARE_SPECIES,)},
    "rise-fall": {"rise_and_fall": 0.5},
}
NAMED_METHODS = {"bbs": ModelSettings(), "paper": PAPER_MODEL, "robust": ModelSettings()}
# `robust` with one setting changed, each in the scenarios that test it.
CANDIDATES = {
    "subsampling=conditional": ("good-habitat", "rare"),
    "subsampling=none": ("good-habitat", "rare"),
    "ebird_year_term=false": ("spreading", "improving"),
    "ebird_cell_term=false": ("good-habitat",),
    "variance_prior=inverse_gamma": ("growth",),
    "counts=poisson": ("overdispersed",),
}


@dataclass(frozen=True)
class Trial:
    scenario: str
    replicate: int
    method: str
    design: Design
    options: ModelSettings

    def get_path(self, output_directory: Path) -> Path:
        """Key on the design and options, so that stored fits stay valid when defaults change."""
        cache_key = repr((self.design, self.options, self.method == "bbs"))
        return (
            output_directory
            / "fits"
            / f"{hashlib.sha256(cache_key.encode()).hexdigest()[:16]}.json"
        )

    def read_result(self, output_directory: Path) -> dict[str, Any] | None:
        path = self.get_path(output_directory)
        return json.loads(path.read_text()) if path.exists() else None


def list_default_methods(scenario: str) -> list[str]:
    return [*NAMED_METHODS] + [
        name for name, scenarios in CANDIDATES.items() if scenario in scenarios
    ]


def parse_method(method: str) -> ModelSettings:
    if method in NAMED_METHODS:
        return NAMED_METHODS[method]
    return ModelSettings.model_validate(dict(pair.split("=") for pair in method.split(",")))


def plan_trials(arguments: argparse.Namespace) -> Iterator[Trial]:
    sizes = {name: getattr(arguments, name) for name in ("cells", "routes", "checklists")}
    sizes["observers"] = max(
        1, arguments.checklists * BASE_DESIGN.observers // BASE_DESIGN.checklists
    )
    for replicate in range(1, arguments.replicates + 1):
        for scenario in arguments.scenarios:
            seed = zlib.crc32(f"{scenario} {replicate}".encode())
            design = replace(DESIGNS[arguments.design], seed=seed, **sizes, **SCENARIOS[scenario])
            if design.habitat_preference:
                design = replace(design, habitat_sd=max(design.habitat_sd, MIN_HABITAT_SD))
            for method in dict.fromkeys(
                ["bbs", *(arguments.methods or list_default_methods(scenario))]
            ):
                yield Trial(scenario, replicate, method, design, parse_method(method))


def run_trials(trials: list[Trial], output_directory: Path) -> None:
    def is_pending(trial: Trial) -> bool:
        stored_result = trial.read_result(output_directory)
        return stored_result is None or stored_result["status"] == "failed"

    for design, pending_trials in groupby(filter(is_pending, trials), lambda trial: trial.design):
        with tempfile.TemporaryDirectory(prefix="birdint-study-") as temporary_directory:
            settings = load_settings(simulate_downloads(Path(temporary_directory), design))
            realization = Realization(design)
            for trial in pending_trials:
                result = fit_and_score(trial, settings, realization)
                with write_atomically(trial.get_path(output_directory)) as output_path:
                    output_path.write_text(json.dumps(result))
                print(
                    f"{trial.replicate} {trial.scenario} {trial.method}: {result['status']}, "
                    f"{result['seconds']:.1f} s {result['message']}",
                    flush=True,
                )


def fit_and_score(trial: Trial, settings: Settings, realization: Realization) -> dict[str, Any]:
    settings = settings.model_copy(update={"model": trial.options})
    partition = PartitionContext(settings, resolve_species(settings)[0])
    step = BBS_FIT if trial.method == "bbs" else JOINT_FIT
    materialize_with_dependencies([step], partition)
    fit = pd.read_parquet(partition.get_path(step)).fillna({"message": "", "seconds": 0}).iloc[0]
    result = {"status": fit["status"], "message": fit["message"], "seconds": float(fit["seconds"])}
    if fit["status"] != "converged":
        return result
    with open_posterior(partition.get_path(step, ".nc")) as posterior:
        return result | score_posterior(posterior, realization)


def score_posterior(posterior: xr.DataTree, realization: Realization) -> dict[str, Any]:
    """Compute errors and interval coverage against the truth. Trends are in % a year."""
    [truth] = realization.truths.values()
    cell_ids = posterior["posterior"]["cell"].to_numpy()
    truth = truth.sel(cell=cell_ids)
    alpha, beta = cell_table(posterior, "alpha"), cell_table(posterior, "beta")
    # The range's trend is that of total abundance in the cells that this model has data for.
    total = np.exp(truth["log_gamma"].to_numpy()[alpha["cell_has_data"]]).sum(axis=0)
    true_trend = 100 * np.expm1(np.polyfit(truth["year"], np.log(total), 1)[0])
    trend = trend_table(posterior).query("region_type == 'range'").iloc[0]
    # Counted before subsampling, so that every method is scored on the same cells.
    checklists = realization.checklists["cell_id"].value_counts().reindex(cell_ids, fill_value=0)
    true_alpha, true_beta = truth["alpha"].to_numpy(), truth["beta"].to_numpy()
    cells = {
        "cell_id": cell_ids,
        "checklists": checklists,
        "abundance_error": alpha["q50"] - true_alpha,
        "abundance_covered": (alpha["q025"] <= true_alpha) & (true_alpha <= alpha["q975"]),
        "trend_error": 100 * (beta["q50"] - true_beta),
        "trend_covered": (beta["q025"] <= true_beta) & (true_beta <= beta["q975"]),
    }
    return {
        "range_error": float(trend["trend_pct_per_year"] - true_trend),
        "range_covered": bool(trend["q025"] <= true_trend <= trend["q975"]),
        "cells": {name: values.tolist() for name, values in cells.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("output/study"))
    parser.add_argument("--design", choices=DESIGNS, default="realistic")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=[*SCENARIOS])
    parser.add_argument(
        "--methods",
        nargs="+",
        help="bbs (always run), paper, robust, or changes to robust such as "
        "counts=poisson,spatial=true (default: those three, and each candidate in its scenarios)",
    )
    parser.add_argument("--replicates", type=int, default=10)
    for size in ("cells", "routes", "checklists"):
        parser.add_argument(f"--{size}", type=int, default=getattr(BASE_DESIGN, size))
    parser.add_argument("--report-only", action="store_true", help="summarize the stored fits")
    arguments = parser.parse_args()
    try:
        trials = list(plan_trials(arguments))
    except (InputError, ValueError) as error:
        parser.error(f"invalid --methods, --cells, --routes or --checklists: {error}")
    if not arguments.report_only:
        with suppress(KeyboardInterrupt):
            run_trials(trials, arguments.folder)
    fits = [
        {"scenario": trial.scenario, "replicate": trial.replicate, "method": trial.method}
        | stored_result
        for trial in trials
        if (stored_result := trial.read_result(arguments.folder))
    ]
    if not any(fit["status"] == "converged" for fit in fits):
        parser.exit(3, f"{arguments.folder} contains no converged fit for these options.\n")
    print(write_report(fits, arguments.folder))


if __name__ == "__main__":
    main()
