import arviz as az
import numpy as np
import pytest
from scipy import signal

from birdint_models.sampling.convergence import compute_diagnostics, diagnose_draws


def simulate_autoregression(seed, correlation, shape=(2, 1000, 1)):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_arviz(seed):
    random = np.random.default_rng(seed)
    shape = (int(random.integers(2, 5)), int(random.integers(100, 900)), 3)
    draws = simulate_autoregression(seed, random.uniform(-0.5, 0.97), shape)
    draws[0] += random.uniform(0, 0.5)
    draws = np.exp(draws).round(1) if seed % 2 else draws  # skewed, with many ties
    for column, (r_hat, ess, tail_ess) in enumerate(compute_diagnostics(draws).T):
        assert r_hat == pytest.approx(float(az.rhat(draws[..., column])), abs=1e-3)
        assert ess == pytest.approx(float(az.ess(draws[..., column], method="bulk")), rel=0.02)
        expected = float(az.ess(draws[..., column], method="tail", prob=(0.05, 0.95)))
        assert tail_ess == pytest.approx(expected, rel=0.02)


def test_autocorrelation_in_one_tail_fails_only_tail_ess():
    draws = np.random.default_rng(1).standard_normal((2, 2000))
    for half in draws.reshape(4, 1000):
        is_low = half < np.quantile(half, 0.05)
        half[:] = np.insert(half[~is_low], [100] * 17 + [400] * 17 + [700] * 16, half[is_low])
    diagnosis = run_diagnosis(scalar=draws)
    assert diagnosis.max_r_hat < 1.01 and diagnosis.min_ess_bulk > 400 > diagnosis.min_ess_tail
    assert not diagnosis.converged


def run_diagnosis(scalar=None, cells=None, divergent=0, chains=2):
    good = simulate_autoregression(0, 0, (chains, 2000, 301))
    if cells is not None:
        good[..., 1 : 1 + cells.shape[2]] = cells
    diverging = np.arange(chains * 2000).reshape(chains, -1) < divergent
    return diagnose_draws(
        {"mu": good[..., 0] if scalar is None else scalar}, [good[..., 1:]], diverging
    )


def test_each_part_of_the_rule_is_enforced():
    slow, stuck = simulate_autoregression(1, 0.87, (2, 2000, 8)), np.zeros((2, 2000, 1))
    assert run_diagnosis().converged
    assert run_diagnosis(cells=slow[..., :2]).converged
    assert "of cell parameters" in run_diagnosis(cells=slow).problems[0]
    assert "mu has" in run_diagnosis(scalar=slow[..., 0]).problems[0]
    assert not run_diagnosis(cells=stuck).converged
    assert not run_diagnosis(cells=stuck + np.nan).converged
    assert not run_diagnosis(cells=slow[..., :1] + np.array([0, 3])[:, None, None]).converged
    assert run_diagnosis(divergent=19).converged
    assert "diverged" in run_diagnosis(divergent=20).problems[0]
    assert not run_diagnosis(chains=1).converged
