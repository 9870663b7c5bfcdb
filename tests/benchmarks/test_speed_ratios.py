"""Checks the sampling benchmark's ratios on fits with known results."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.sampling import compare_posteriors, summarize_fits


def summarize_rows(*fits):
    rows = pd.DataFrame(fits, columns=["sampler", "seed", "seconds", "ess"])
    return summarize_fits(rows.assign(data="set")).loc["set"]


def test_peer_is_compared_with_preceding_birdint_fits():
    table = summarize_rows(
        ("birdint", 1, 10, 1000),
        ("birdint-robust", 1, 20, 1000),
        ("stan", 1, 100, 100),
        ("birdint", 1, 20, 1000),  # a later run, on a machine half as fast
        ("birdint-robust", 1, 40, 1000),
        ("nutpie", 1, 200, 100),
    )
    assert table.loc[["stan", "nutpie"], "birdint / this"].tolist() == [100, 100]
    assert table.loc[["stan", "nutpie"], "birdint-robust / this"].tolist() == [50, 50]


def test_ratio_uses_mean_speeds_and_deduplicates_seeds():
    table = summarize_rows(
        ("birdint", 1, 10, 1000),
        ("stan", 1, 100, 900),
        ("stan", 1, 100, 100),
        ("birdint", 2, 10, 2000),
        ("stan", 2, 100, 400),
    )
    columns = ["fits", "ess_per_second", "slowest", "fastest", "birdint / this"]
    assert table.loc["stan", columns].tolist() == [2, 2.5, 1, 4, 60]


def test_timed_out_peer_is_assigned_max_peer_ess_or_draw_count():
    fits = [("birdint", 1, 10, 2000), ("jags", 1, 500, None)]
    table = summarize_rows(*fits, ("stan", 1, 100, 250), ("nutpie", 1, 10, 50))
    assert table.loc["jags", ["stopped", "ess_per_second"]].tolist() == [1, 0.5]
    assert summarize_rows(*fits).loc["jags", "ess_per_second"] == 2


@pytest.mark.parametrize(
    ("shift", "expected_difference"), [(0, 1), (0.3, np.sqrt(1 + 0.3**2 / (1 / 400 + 1 / 100)))]
)
def test_mean_difference_is_in_monte_carlo_standard_errors(shift, expected_difference):
    rng = np.random.default_rng(1)

    def draw_summaries(n_draws, mean):
        draws = rng.normal(mean, 1, (n_draws, 2000))
        return {"alpha": (draws.mean(axis=0), draws.std(axis=0), None, n_draws, None)}

    actual = compare_posteriors(draw_summaries(400, 0), draw_summaries(100, shift))
    assert actual == pytest.approx({"mean_gap": expected_difference, "sd_ratio": 1}, rel=0.05)
