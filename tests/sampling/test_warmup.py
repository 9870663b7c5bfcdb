"""Initialization and warm-up, on simulated counts that the Gaussian approximation fits badly."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from birdint_models.model.equations import assemble_model
from birdint_models.model.surveys import prepare
from birdint_models.model.translation import create_problem
from birdint_models.sampling import warmup
from birdint_models.settings import ModelSettings
from birdint_models.simulation.design import BOBWHITE, Design
from birdint_models.simulation.tables import simulate_tables


@pytest.fixture(scope="module")
def initialized():
    """Large counts, in few of many years: a full Newton step overshoots their uncoupled modes."""
    species = replace(BOBWHITE, birds_per_route=300)
    design = Design(species=(species,), years=(1975, 2014), cells=12, routes=24, checklists=0)
    data, truth = simulate_tables(design)
    data = replace(data, bbs=data.bbs.sample(frac=0.25, random_state=0))
    options = ModelSettings(spatial=False, counts="poisson", route_effects=False)
    lattice, surveys = prepare(data, "bbs", options)
    problem, _ = create_problem(assemble_model(lattice, surveys, options), surveys)
    with ThreadPoolExecutor(1) as pool:
        generators = [np.random.default_rng(seed) for seed in range(2)]
        yield warmup.initialize_chains(problem, generators, pool), generators, pool, truth


def test_chains_start_near_the_truth(initialized):
    state, _, _, truth = initialized
    problem = state.density.problem
    for chain in state.chains:
        values, _ = problem.evaluate_variables(problem.select_free_variables(chain.values))
        assert np.abs(values["bbs_field"] - truth["log_gamma"].values.ravel()).max() < 6


def test_collapsed_step_size_fails_the_fit(initialized, monkeypatch):
    state, generators, pool, _ = initialized
    monkeypatch.setattr(warmup, "WINDOW_LENGTHS", ())
    monkeypatch.setattr(warmup, "FINAL_WINDOW_LENGTH", 4)
    with pytest.raises(RuntimeError, match="chains cannot move"):
        warmup.run_warmup(state._replace(step_size=1e-8), generators, pool, logging.getLogger())
