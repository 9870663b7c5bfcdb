"""The sampler's density is the PyMC model's, under an invertible transform."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import integrate, stats

from birdint_models.geography.grid import unproject_points
from birdint_models.model import lognormal
from birdint_models.model.equations import assemble_model
from birdint_models.model.evaluation import INTERPRETER
from birdint_models.model.families import PoissonLognormal
from birdint_models.model.surveys import prepare
from birdint_models.model.translation import create_problem
from birdint_models.sampling.chain import Density
from birdint_models.sampling.density_check import DensityMismatchError, check_density
from birdint_models.sampling.reparameterization import transform_position
from birdint_models.sampling.warmup import build_initial_reparameterization
from birdint_models.settings import PAPER_MODEL, ModelSettings
from birdint_models.simulation.design import WOODCOCK, Design
from birdint_models.simulation.tables import simulate_tables

FULL_RANK = ModelSettings(spatial=True, counts="negative_binomial", route_effects=False)


@pytest.fixture(scope="module")
def data():
    species = replace(WOODCOCK, birds_per_route=4, birds_per_checklist=0.5)
    design = Design(
        species=(species,),
        years=(2010, 2013),
        cells=6,
        bcrs=2,
        routes=20,
        checklists=300,
        observers=20,
    )
    data = simulate_tables(design)[0]
    keep_rate = np.random.default_rng(0).uniform(0.2, 1, len(data.ebird))
    centres = data.cells.set_index("cell_id").loc[data.bbs["cell_id"], ["x_m", "y_m"]].to_numpy()
    longitude, latitude = unproject_points(*(centres + 30_000).T)
    return replace(
        data,
        bbs=data.bbs.assign(longitude=longitude, latitude=latitude),
        ebird=data.ebird.assign(zero_keep_rate=keep_rate),
    )


def build_density(data, options, model="joint"):
    lattice, surveys = prepare(data, model, options)
    built = assemble_model(lattice, surveys, options)
    problem, reference = create_problem(built, surveys)
    initial = build_initial_reparameterization(problem)
    noise = np.random.default_rng(1).normal(0, 0.05, (2, *initial.hyperparameters.shear.shape))
    shear, stretch = noise.astype(np.float32)
    hyper = initial.hyperparameters._replace(shear=shear, stretch=stretch)
    return Density(problem, initial._replace(hyperparameters=hyper)), built.model, reference


def draw_positions(density, count):
    shape = count, density.problem.graph.dimension
    return np.random.default_rng(2).normal(0, 0.7, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("options", "model_name"),
    [
        pytest.param(PAPER_MODEL, "joint", id="paper"),
        pytest.param(ModelSettings(), "joint", id="robust"),
        pytest.param(ModelSettings(), "bbs", id="robust_with_diagonal_modes"),
        pytest.param(FULL_RANK, "joint", marks=pytest.mark.slow, id="full_rank"),
    ],
)
def test_potential_is_the_pymc_density_with_the_jacobian_by_autodiff(data, options, model_name):
    if model_name == "bbs":
        design = Design(years=(2000, 2013), cells=6, bcrs=2, routes=12, checklists=0)
        data = simulate_tables(design)[0]
    density, model, _ = build_density(data, options, model_name)
    levels = density.reparameterization.levels.values()
    assert any(level.diagonal_modes for level in levels) == (model_name == "bbs")
    problem, logp = density.problem, model.compile_logp(sum=False, mode=INTERPRETER)

    @jax.jit
    def transform(position):
        values = transform_position(
            problem.graph, jax.device_put(problem.data), density.reparameterization, position
        )[0]
        return {variable.name: values[variable.name] for variable in model.value_vars}

    jacobian = jax.jit(jax.jacrev(lambda position: ravel_pytree(transform(position))[0]))
    differences = []
    for position in draw_positions(density, 3):
        terms = logp(jax.device_get(transform(position)))
        expected = sum(map(np.sum, terms)) + np.linalg.slogdet(jacobian(position))[1]
        differences.append(expected + density.evaluate_potential(position).potential_energy)
        values, _ = density.transform_position(position)
        assert density.invert_transform(values) == pytest.approx(position, abs=0.01)
    assert np.ptp(differences) < 0.01

    gradient = density.evaluate_potential(position).z_grad
    for offset in 0.02 * draw_positions(density, 8)[3:]:
        upper, lower = (density.evaluate_potential(position + sign * offset) for sign in (1, -1))
        difference = upper.potential_energy - lower.potential_energy
        assert 2 * gradient @ offset == pytest.approx(difference, rel=0.01, abs=0.005)


def test_vanishing_spreads_make_no_false_mode(data):
    """A spread's density is flat near zero, so the potential rises along its log."""
    density, _, _ = build_density(data, ModelSettings())
    [start] = draw_positions(density, 1)
    for index, name in enumerate(density.problem.graph.hyperparameters):
        potentials = []
        for coordinate in [*range(-28, -52, -2), -80, -160, -320]:
            position = start.copy()
            position[index] = coordinate
            potentials.append(density.evaluate_potential(position).potential_energy)
        potentials = np.nan_to_num(potentials, nan=np.inf, posinf=np.inf)
        is_finite = np.isfinite(potentials)
        assert is_finite[0] and not is_finite[-1], name
        assert (np.diff(potentials[is_finite]) > 1.5).all(), name


def integrate_flock_probability(count, log_rate, sd):
    def compute_integrand(noise):
        return stats.poisson.pmf(count, np.exp(log_rate + sd * noise)) * stats.norm.pdf(noise)

    noise = np.linspace(-12, 12, 48_001)
    return integrate.trapezoid(compute_integrand(noise), noise)


@pytest.mark.parametrize("sd", [0.05, 1.0, 2.5])
def test_flock_quadrature_matches_brute_force(sd):
    log_rates = np.linspace(-9, 3, 13, dtype=np.float32) + 0.1
    expected = [1 - integrate_flock_probability(0, log_rate, sd) for log_rate in log_rates]
    assert lognormal.compute_positive_probability(log_rates, np.float32(sd)) == pytest.approx(
        expected, rel=3e-4
    )
    for count in (1, 4, 3000):
        nearby_log_rates = np.log(count) + sd * np.linspace(-4, 2, 7)
        actual = lognormal.compute_log_kernel(
            np.float32(count), nearby_log_rates.astype(np.float32), np.float32(sd)
        )
        constant = PoissonLognormal().compute_constants(np.array(count))
        expected = [
            np.log(integrate_flock_probability(count, log_rate, sd))
            for log_rate in nearby_log_rates
        ]
        assert actual + constant == pytest.approx(expected, abs=1e-3)


def test_flock_likelihood_is_the_pymc_likelihood_with_the_noise_integrated_out(data):
    ebird = data.ebird.assign(count=data.ebird["count"].mask(data.ebird.index % 50 == 0, 20_000))
    density, _, reference = build_density(
        replace(data, ebird=ebird, flocking=True, sgs=None), PAPER_MODEL
    )
    positions = draw_positions(density, 2)
    check_density(density, positions, reference)
    with pytest.raises(DensityMismatchError):
        check_density(density, positions, lambda *arguments: reference(*arguments) + 5)
