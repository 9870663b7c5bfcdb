"""Checks the simulation study's scoring on posteriors and errors with known results."""

import numpy as np
import pytest
import xarray as xr

from benchmarks.study import CANDIDATES, parse_method, score_posterior
from benchmarks.study_report import summarize_study, write_report
from birdint_models.simulation.design import BOBWHITE, Design
from birdint_models.simulation.realization import Realization


def make_fit_result(replicate, method, error, status="converged"):
    cells = {
        "cell_id": [1, 2, 3, 4],
        "checklists": [5, 900, 0, 20],
        "abundance_error": [0.1] * 4,
        "abundance_covered": [True, True, True, False],
        "trend_error": [2, error, 2, 2],
        "trend_covered": [True] * 4,
    }
    labels = {"scenario": "steady", "replicate": replicate, "method": method, "status": status}
    return labels | {"seconds": 1, "range_error": error, "cells": cells}


def test_metrics_pair_realizations_and_exclude_unconverged_fits(tmp_path):
    fits = [
        make_fit_result(1, "bbs", 2),
        make_fit_result(2, "bbs", 4),
        make_fit_result(3, "bbs", 50),
    ]
    fits += [make_fit_result(1, "robust", 1), make_fit_result(2, "robust", 2)]
    fits += [make_fit_result(3, "robust", 99, "not converged")]
    robust = summarize_study(fits).set_index("method").loc["robust"]
    expected = {"fits": 3, "converged": 2, "range_error": 1.5, "range_error_se": 0.5, "rich": 0.5}
    expected |= {"abundance_covered": 75, "all": np.sqrt(29 / 44), "rich_se": 0}
    assert robust[[*expected]].to_dict() == pytest.approx(expected)
    assert "| `robust` | 2/3 | **1.50** (0.50) | **75** (0.0) |" in write_report(fits, tmp_path)
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")


def test_score_recovers_known_slope_bias():
    realization = Realization(Design(cells=6))
    truth, cells = (
        realization.truths[BOBWHITE],
        realization.cells.rename(columns={"cell_id": "cell"}),
    )
    noise = xr.DataArray([np.linspace(-1e-3, 1e-3, 101)], dims=("chain", "draw"))
    draws = {
        "alpha": noise + truth["alpha"],
        "beta": noise + truth["beta"] + 0.01,
        "log_gamma": noise + truth["log_gamma"] + 0.01 * (truth["year"] - 2014.5),
    }
    constants = cells.assign(bcr_of_cell=cells.pop("bcr"), has_data=1, n_routes=1, n_checklists=1)
    posterior = xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs={"model": "joint", "converged": 1, "cell_size_m": 111_000}),
            "posterior": xr.Dataset(draws),
            "constant_data": constants.set_index("cell")
            .to_xarray()
            .assign(year_has_data=truth["year"] > 0),
        }
    )
    result = score_posterior(posterior, realization)
    assert result["range_error"] == pytest.approx(1, abs=0.1)
    assert result["cells"]["trend_error"] == pytest.approx([1] * 6)
    assert all(result["cells"]["abundance_covered"]) and not any(result["cells"]["trend_covered"])


def test_each_candidate_changes_one_setting_of_robust():
    robust = parse_method("robust").model_dump()
    for method in CANDIDATES:
        changed = [n for n, v in parse_method(method).model_dump().items() if v != robust[n]]
        assert changed == [method.split("=")[0]]
