"""Species of similar size share a compiled program, and their draws are stored compactly."""

import jax
import numpy as np
import pytest
import xarray as xr

from birdint_models import ModelSettings
from birdint_models.model.equations import assemble_model
from birdint_models.model.padding import pad_groups, pad_lattice
from birdint_models.model.posterior import open_posterior, round_log_gamma, save_posterior
from birdint_models.model.surveys import prepare
from birdint_models.model.translation import create_problem
from birdint_models.simulation.design import Design
from birdint_models.simulation.tables import simulate_tables


def describe_program(**sizes):
    data = simulate_tables(Design(years=(2010, 2013), checklists=0, **sizes))[0]
    lattice, [survey] = prepare(data, "bbs", ModelSettings())
    surveys, lattice = [pad_groups(survey, 32)], pad_lattice(lattice, np.arange(lattice.shape[0]))
    problem, _ = create_problem(assemble_model(lattice, surveys, ModelSettings()), surveys)
    return problem.graph, jax.tree.map(np.shape, (problem.data, problem.rows))


def test_different_numbers_of_cells_bcrs_and_routes_share_a_program():
    small, large = {"cells": 12, "bcrs": 2, "routes": 30}, {"cells": 25, "bcrs": 4, "routes": 60}
    assert describe_program(**small) == describe_program(**large)


@pytest.mark.parametrize(
    ("sd", "is_rounded", "stored_type"),
    [(8, True, np.int16), (50, True, np.float32), (8, False, np.float32)],
)
def test_log_gamma_is_packed_only_if_no_value_changes(tmp_path, sd, is_rounded, stored_type):
    values = np.random.default_rng(0).normal(-20, sd, (2, 50, 7, 5)).astype(np.float32)
    values = round_log_gamma(values) if is_rounded else values
    draws = xr.Dataset({"log_gamma": (("chain", "draw", "cell", "year"), values)})
    posterior = xr.DataTree.from_dict({"posterior": draws})
    posterior.attrs["format_version"] = 1
    save_posterior(posterior, tmp_path / "first.nc")
    with open_posterior(tmp_path / "first.nc") as first:
        save_posterior(first, tmp_path / "second.nc")
    with open_posterior(tmp_path / "second.nc") as second:
        assert second["posterior"]["log_gamma"].encoding["dtype"] == stored_type
        np.testing.assert_array_equal(second["posterior"]["log_gamma"].values, values, strict=True)
    np.testing.assert_array_equal(posterior["posterior"]["log_gamma"].values, values, strict=True)
