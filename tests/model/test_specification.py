"""Families, priors, terms and surveys are each added in one place, and reach every consumer."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from birdint_models import (
    PAPER_MODEL,
    InputError,
    ModelSettings,
    SamplerSettings,
    cross_validate,
    fit,
    predictive_table,
)
from birdint_models.model import backends, equations, specification
from birdint_models.model.equations import assemble_model, build_model
from birdint_models.model.evaluation import INTERPRETER
from birdint_models.model.families import CountFamily, find_family
from birdint_models.model.specification import check_model_settings
from birdint_models.model.surveys import prepare
from birdint_models.model.terms import FieldTerm, GroupEffect
from birdint_models.model.translation import create_problem
from birdint_models.model.zero_inflation import ZeroInflated
from birdint_models.sampling.density_check import DensityMismatchError
from birdint_models.simulation.design import BOBWHITE, Design
from birdint_models.simulation.tables import simulate_tables

pytestmark = pytest.mark.filterwarnings("ignore:Not converged")
SHORT = SamplerSettings(draws=200, max_draws=200)
LINEAR = ModelSettings(
    trajectory="linear", spatial=False, route_effects=False, shared_year_effects=False
)


@pytest.fixture(scope="module")
def data():
    species = replace(BOBWHITE, birds_per_route=8)
    design = Design(species=(species,), cells=12, bcrs=2, routes=70, checklists=0, overdispersion=1)
    return simulate_tables(design)[0]


class Geometric(CountFamily):
    name = "geometric"

    def build_distribution(self, log_rate):
        return pm.NegativeBinomial.dist(mu=pt.exp(log_rate), alpha=1)

    def compute_log_kernel(self, count, log_rate):
        return count * log_rate - (count + 1) * jnp.log1p(jnp.exp(log_rate))

    def draw_counts(self, rate, random):
        return random.geometric(1 / (1 + rate)) - 1


def test_one_class_adds_a_family_to_fits_checks_and_cross_validation(data):
    options = LINEAR.model_copy(update={"counts": "geometric"})
    posterior = fit(data, options=options, sampler=SHORT)
    omega = posterior["posterior"]["omega_bbs"]
    assert abs(omega.mean() - Design().bbs_zero_inflation) < 3.5 * omega.std()
    assert not predictive_table(posterior)["is_outside"].any()
    [score] = cross_validate(data, 2, options, SHORT)["log_predictive_density"]
    pooled = stats.nbinom.logpmf(data.bbs["count"], 1, 1 / (1 + data.bbs["count"].mean())).mean()
    assert pooled < score < pooled + 0.5


@pytest.mark.parametrize(
    "name",
    ["poisson", "negative_binomial", "power_negative_binomial", "poisson_lognormal", "geometric"],
)
def test_probabilities_sum_to_one_and_match_thinned_draws(name):
    likelihood = ZeroInflated(find_family(name))
    parameters = tuple(map(jnp.array, (0.2, 0.6, 1.4)))[: len(likelihood.declare_parameters("bbs"))]
    counts = np.arange(400)
    log_p = likelihood.compute_log_probability(counts, jnp.full(400, np.log(3.0)), parameters)
    assert np.exp(log_p).sum() == pytest.approx(1, abs=1e-3)
    kept = np.exp(log_p) * np.where(counts == 0, 0.3, 1)
    rate, keep_rate = np.full((2, 100_000), [[3.0], [0.3]])
    draws = likelihood.draw_counts(
        rate, np.random.default_rng(0), tuple(map(float, parameters)), keep_rate
    )
    frequencies = np.bincount(draws, minlength=400)[:400] / len(draws)
    assert frequencies == pytest.approx(kept / kept.sum(), abs=0.005)


@pytest.mark.slow
def test_priors_far_tighter_than_the_data_are_returned_as_the_posterior(data):
    priors = {
        "mu_beta": ({"distribution": "Normal", "mu": 0.05, "sigma": 1e-4}, stats.norm(0.05, 1e-4)),
        "bbs_first_year": (
            {"distribution": "Laplace", "mu": -1, "b": 1e-4},
            stats.laplace(-1, 1e-4),
        ),
        "sd_beta_cell": ({"distribution": "HalfNormal", "sigma": 1e-4}, stats.halfnorm(0, 1e-4)),
        "omega_bbs": (
            {"distribution": "Uniform", "lower": 0.1, "upper": 0.1001},
            stats.uniform(0.1, 1e-4),
        ),
    }
    options = ModelSettings(
        **LINEAR.model_dump() | {"priors": {n: p for n, (p, _) in priors.items()}}
    )
    posterior = fit(data, options=options)
    assert posterior.attrs["converged"] and posterior.attrs["backend"] == "birdint"
    for name, (_, distribution) in priors.items():
        draws = posterior["posterior"][name].to_numpy().ravel()
        assert stats.kstest(draws, distribution.cdf).statistic < 0.07, name


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"sd_beta_cel": {"distribution": "HalfNormal"}}, "did you mean sd_beta_cell"),
        ({"sd_curve_cell": {"distribution": "HalfNormal"}}, "no such parameter"),
        ({"sd_gamma": {"distribution": "sample"}}, "continuous PyMC distribution"),
        ({"sd_gamma": {"distribution": "Poisson", "mu": 1}}, "continuous PyMC distribution"),
        ({"sd_gamma": {"distribution": "Normal", "mu": 5, "sigma": 0.1}}, "must lie within"),
        ({"omega_bbs": {"distribution": "Exponential", "lam": 99}}, "must lie within"),
        ({"sd_gamma": {"distribution": "HalfNormal", "sd": 1}}, "has no argument sd"),
        ({"sd_gamma": {"distribution": "HalfNormal", "sigma": -1}}, "cannot be used with"),
        ({"mu_beta": {"distribution": "Flat"}}, "cannot be used with"),
        (dict.fromkeys(["sd_gamma", "variance_gamma"], {"distribution": "HalfNormal"}), "both"),  # noqa: RUF024
    ],
)
def test_invalid_priors_are_refused(priors, message):
    with pytest.raises(InputError, match=message):
        check_model_settings(ModelSettings(trajectory="linear", priors=priors), {}, {})


def test_bounded_prior_on_an_effect_selects_numpyro(data, monkeypatch, caplog):
    def record_model(model, *arguments):
        raise StopIteration(model)

    monkeypatch.setattr(backends, "sample_with_numpyro", record_model)
    with pytest.raises(StopIteration) as raised:
        fit(data, options=ModelSettings(priors={"mu_beta": {"distribution": "HalfNormal"}}))
    assert isinstance(raised.value.value["mu_beta"].owner.op, pm.HalfNormal)
    assert "the bounded prior of mu_beta" in caplog.text


def test_documented_pymc_model_has_the_published_density(data):
    """Against equations 1-5 in SciPy, at a point in PyMC's unconstrained coordinates."""
    lattice, [survey] = prepared = prepare(data, "bbs", PAPER_MODEL)
    model, random = build_model(*prepared, PAPER_MODEL), np.random.default_rng(0)
    point = {n: v + random.normal(0, 0.3, v.shape) for n, v in model.initial_point().items()}
    outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values(model.free_RVs)]
    actual, *values = model.compile_fn(outputs, inputs=model.value_vars, mode=INTERPRETER)(point)
    value = dict(zip((variable.name for variable in model.free_RVs), values, strict=True))

    expected = sum(
        stats.norm.logpdf(value[n], 0, 10) for n in ("mu_alpha", "mu_beta", "bbs_first_year")
    )
    for name in ("alpha_bcr", "alpha_cell", "beta_bcr", "beta_cell", "cell_year", "bbs_observer"):
        variance = value["variance_" + name.replace("cell_year", "gamma")]
        expected += stats.invgamma.logpdf(variance, 0.01, scale=0.01)
        expected += stats.norm.logpdf(value[name], 0, variance**0.5).sum()
    bcr = np.searchsorted(lattice.bcrs, data.cells["bcr"])
    alpha, beta = (
        value[f"mu_{n}"] + value[f"{n}_bcr"][bcr] + value[f"{n}_cell"] for n in ("alpha", "beta")
    )
    log_gamma = alpha[:, None] + np.outer(beta, np.arange(10) - 4.5) + value["cell_year"]
    log_rate = log_gamma.ravel()[survey.cell_year] + value["bbs_observer"][survey.group]
    rate = 25 / 111**2 * np.exp(log_rate + value["bbs_first_year"] * data.bbs["is_first_year"])
    omega = value["omega_bbs"]
    expected += np.log(
        (1 - omega) * stats.poisson.pmf(survey.count, rate) + omega * (survey.count == 0)
    ).sum()
    assert actual == pytest.approx(expected, rel=1e-8)


def test_term_that_the_sampler_omits_stops_the_fit(data, monkeypatch):
    original = GroupEffect.build_rows
    monkeypatch.setattr(GroupEffect, "build_rows", lambda *arguments: original(*arguments) + 0.05)
    with pytest.raises(DensityMismatchError, match="numpyro"):
        fit(data, options=LINEAR, sampler=SHORT)


@dataclass(frozen=True)
class ConstantTerm(FieldTerm):
    value: float

    def build_field(self, builder, log_level):
        return pt.constant(np.full(len(builder.lattice.years), self.value))


def test_compiled_programs_are_shared_only_where_constants_are_equal(data, monkeypatch):
    def build_graph(value, rows):
        def specify_model(*arguments):
            default = specification.specify_model(*arguments)
            return replace(default, abundance_terms=(*default.abundance_terms, ConstantTerm(value)))

        monkeypatch.setattr(equations, "specify_model", specify_model)
        lattice, surveys = prepare(replace(data, bbs=rows), "bbs", ModelSettings())
        return create_problem(assemble_model(lattice, surveys, ModelSettings()), surveys)[0].graph

    other_species = data.bbs.assign(count=data.bbs["count"] // 2)
    assert (
        build_graph(0.1, data.bbs) == build_graph(0.1, other_species) != build_graph(0.2, data.bbs)
    )


def test_declared_neighbours_replace_those_of_the_grid(data):
    cell_id = data.cells["cell_id"].to_numpy()
    chain = data.cells.assign(neighbour_ids=[cell_id[n + 1 : n + 2] for n in range(len(cell_id))])
    lattice, _ = prepare(replace(data, cells=chain), "bbs", LINEAR)
    expected = np.eye(len(cell_id), k=1) + np.eye(len(cell_id), k=-1)
    np.testing.assert_array_equal(lattice.compute_adjacency().toarray(), expected)
