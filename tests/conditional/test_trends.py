from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from birdint_models.conditional.trends import conditional_trends
from birdint_models.errors import InputError

QUANTILES = [0.025, 0.5, 0.975]


def make_table(counts, efforts=1.0, times=None, **labels):
    counts = np.array(counts)
    location, index = np.indices(counts.shape).reshape(2, -1)
    time = index if times is None else np.array(times)[index]
    effort = np.broadcast_to(efforts, counts.shape).ravel()
    columns = {"location": location, "time": time, "count": counts.ravel(), "effort": effort}
    return pd.DataFrame(columns | labels)


def simulate_table(log_abundance, seed=1, units=300, shape=None, **labels):
    rng = np.random.default_rng(seed)
    effort = rng.uniform(0.5, 2, (units, len(log_abundance)))
    rate = rng.lognormal(1.5, 0.7, (units, 1)) * effort * np.exp(log_abundance)
    if shape:
        rate *= rng.gamma(shape, 1 / shape, rate.shape)
    return make_table(rng.poisson(rate), effort, **labels)


def compute_grid_quantiles(grid, density):
    return np.exp(np.interp(QUANTILES, (np.cumsum(density) - density / 2) / density.sum(), grid))


@pytest.mark.parametrize("form", ["poisson", "overdispersed"])
def test_three_time_points_match_grid_integration(form):
    counts, times = np.array([[9, 2, 3], [0, 4, 0], [6, 7, 1]]), np.array([0, 1, 3])
    efforts = np.array([[1, 2, 1], [1, 1, 3], [2, 1, 1]])
    rates, totals = np.linspace(-4, 3, 701), counts.sum(axis=1)
    probability = special.softmax(np.log(efforts) + rates[:, None, None] * times, axis=2)
    prior = np.sqrt((probability @ times**2 - (probability @ times) ** 2) @ totals)
    if form == "poisson":
        likelihood = stats.multinomial.pmf(counts, totals, probability).prod(axis=1)
    else:
        likelihood = sum(
            stats.dirichlet_multinomial.pmf(counts, 3 * (1 / rho - 1) * probability, totals).prod(
                axis=1
            )
            for rho in (np.arange(200) + 0.5) / 200
        )
    [trend] = conditional_trends(make_table(counts, efforts, times + 2010), form=form).trends
    expected = compute_grid_quantiles(rates, prior * likelihood)
    assert astuple(trend.per_time)[:3] == pytest.approx(expected, rel=0.005)
    assert astuple(trend.phi)[:3] == pytest.approx(expected**3, rel=0.015)


@pytest.mark.parametrize("counts", [(30, 12, 20), (3, 0, 1), (4000, 3000, 3100)])
def test_change_point_at_every_time_matches_dirichlet_distribution(counts):
    trends = conditional_trends(make_table([counts]), change_points=[1]).trends
    for trend, before, after in zip(trends, counts, counts[1:], strict=False):
        ratio = stats.betaprime(after + 0.5, before + 0.5)
        assert ratio.cdf(astuple(trend.phi)[:3]) == pytest.approx(QUANTILES, abs=0.003)
        assert trend.phi.p_decline == pytest.approx(ratio.cdf(1), abs=0.003)


def test_baci_separates_impact_from_shared_change():
    shared, impact = np.array([0, 0.1, 0.2, 0.1, 0]), np.array([0, 0, 0, -0.2, -0.4])
    rows = pd.concat(
        [simulate_table(shared, 1, group="far"), simulate_table(shared + impact, 2, group="near")]
    )
    result = conditional_trends(rows, change_points=[2], control="far")
    actual = {(c.kind, c.group, c.start): np.log(c.ratio.q50) for c in result.contrasts}
    expected = {
        ("change", "far", 2): -0.2,
        ("change", "near", 2): -0.4,
        ("control", "near", 0): 0,
        ("control", "near", 2): -0.2,
        ("baci", "near", 2): -0.2,
    }
    assert actual == pytest.approx(expected, abs=0.06)


def test_overdispersed_form_recovers_rate_and_concentration():
    rng = np.random.default_rng(1)
    probabilities = rng.dirichlet(4 * 2.0 * special.softmax(-0.2 * np.arange(4)), 1500)
    [trend] = conditional_trends(
        make_table(rng.multinomial(30, probabilities)), form="overdispersed"
    ).trends
    assert np.log(trend.per_time.q50) == pytest.approx(-0.2, abs=0.03)
    assert trend.concentration == pytest.approx(2, rel=0.1)


def test_widened_form_restores_coverage_under_overdispersion():
    def compute_coverage(form):
        tables = (simulate_table(-0.1 * np.arange(4), seed, shape=1) for seed in range(40))
        ratios = [conditional_trends(rows, form=form).trends[0].per_time for rows in tables]
        return np.mean([ratio.q025 < np.exp(-0.1) < ratio.q975 for ratio in ratios])

    assert compute_coverage("poisson") < 0.7 and compute_coverage("widened") > 0.85


@pytest.mark.parametrize("units", [5, 100])
@pytest.mark.parametrize("shape", [None, 1])
def test_auto_form_has_nominal_coverage_and_selects_poisson_without_overdispersion(units, shape):
    tables = [simulate_table(-0.1 * np.arange(4), seed, units, shape) for seed in range(60)]
    trends = [conditional_trends(rows).trends[0] for rows in tables]
    assert np.mean([t.per_time.q025 < np.exp(-0.1) < t.per_time.q975 for t in trends]) > 0.86
    poisson_fraction = np.mean([trend.form == "poisson" for trend in trends])
    assert poisson_fraction < 0.1 if shape else poisson_fraction > 0.8
    for rows, trend in zip(tables[:5], trends, strict=False):
        assert (trend == conditional_trends(rows, form="poisson").trends[0]) == (
            trend.form == "poisson"
        )


def test_widened_interval_matches_t_interval_for_balanced_units():
    second = np.array([5200, 4700, 5600, 4400, 5100, 5000])
    [trend] = conditional_trends(make_table(np.column_stack([10_000 - second, second]))).trends
    half_width = stats.t(5).ppf(0.975) * stats.sem(second / 10_000) / 0.25
    assert np.log([trend.phi.q025, trend.phi.q975]) == pytest.approx(
        [-half_width, half_width], rel=0.04
    )


@pytest.mark.parametrize("form", ["poisson", "overdispersed", "widened"])
def test_result_is_invariant_to_row_order_row_splitting_and_effort_scale(form):
    rows = simulate_table([0, -0.1, -0.2], units=40)
    rescaled = rows.assign(effort=rows["effort"] * (1 + rows["location"]))
    split = pd.concat([rescaled.assign(count=0, visit=1), rescaled.assign(visit=2)]).sample(
        frac=1, random_state=1
    )
    first, second = (conditional_trends(t, form=form).trends[0].phi for t in (rows, split))
    assert astuple(first) == pytest.approx(astuple(second), rel=1e-4, abs=1e-6)


def test_observers_at_one_location_are_separate_units_and_excluded_rows_are_counted():
    rows = make_table([[10, 4], [0, 0], [50, 0]], [[1, 1], [1, 1], [1, 0]])
    result = conditional_trends(rows.assign(observer=rows["location"], location="pond"))
    assert result.trends[0].phi.q50 == pytest.approx(0.4103, abs=1e-4)
    assert list(result.rows_left_out.values()) == [1, 1, 2]


@pytest.mark.parametrize("form", ["poisson", "overdispersed"])
@pytest.mark.parametrize("counts", [[[1, 0, 0]], [[0, 0, 10**6]], [[500, 0, 0], [0, 0, 500]]])
def test_extreme_counts_yield_ordered_finite_quantiles(counts, form):
    phi = conditional_trends(make_table(counts), form=form).trends[0].phi
    assert 0 <= phi.q025 < phi.q50 < phi.q975 < np.inf


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (make_table([[3], [4]]), {}, "two times"),
        (make_table([[3, 1]]), {"change_points": [1]}, "must lie between"),
        (make_table([[3, 1]]), {"change_points": [0.5]}, "not identifiable"),
        (make_table([[3, 1]]), {"control": "far"}, "control 'far'"),
        (make_table([[3, 1]]), {"form": "widened"}, "too few to estimate"),
        (make_table([[3, 1], [0, 0]], group=[*"aabb"]), {}, "group 'b': no detections"),
        (make_table([[3, 1]], observer=["a", None]), {}, "`observer` is blank"),
        (
            make_table([[3, 1]], times=["May", "June"]),
            {},
            "`time` must be a finite number; got May",
        ),
        (make_table([[3, 1]], times=[1, np.inf]), {}, "`time` must be a finite number; got inf"),
        (pd.concat([make_table([[3, 1]])] * 2), {}, "identical to an earlier row"),
        (make_table([[3, 1]]).drop(columns="effort"), {}, "no `effort` column"),
    ],
)
def test_invalid_design_raises_input_error(rows, options, message):
    with pytest.raises(InputError, match=message):
        conditional_trends(rows, **options)
