"""The integrator keeps what the Metropolis test relies on, and its kernels are plain products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer.hmc_util import IntegratorState

from birdint_models.sampling.kernels import (
    multiply_blocks,
    multiply_matrix_vector,
    multiply_vector_matrix,
)
from birdint_models.sampling.trajectory import integrate_trajectory

STEP = np.float32(0.4)


def compute_normal_potential(position):
    return position @ position / 2


def compute_skewed_potential(position):
    return 0.3 * position @ position + jnp.exp(0.6 * position - 0.2 * position[::-1]).sum()


def integrate_from(potential, position, momentum, n_steps):
    start = IntegratorState(position, momentum, *jax.value_and_grad(potential)(position))
    return integrate_trajectory(potential, start, STEP, jnp.asarray(n_steps))


def draw_start(size=4):
    return np.random.default_rng(size).standard_normal((2, size), np.float32)


def test_standard_normal_is_integrated_exactly():
    position, momentum = draw_start(1000)
    end, angle = integrate_from(compute_normal_potential, position, momentum, 5), 5 * STEP
    assert end.z == pytest.approx(np.cos(angle) * position + np.sin(angle) * momentum, abs=1e-5)
    assert end.r == pytest.approx(np.cos(angle) * momentum - np.sin(angle) * position, abs=1e-5)


@pytest.mark.parametrize("n_steps", [1, 2, 3, 7])
def test_trajectories_are_reversible_and_preserve_volume(n_steps):
    position, momentum = draw_start()
    end = integrate_from(compute_skewed_potential, position, momentum, n_steps)
    back = integrate_from(compute_skewed_potential, end.z, -end.r, n_steps)
    assert np.array([back.z, -back.r]) == pytest.approx(draw_start(), abs=1e-5)
    assert end.potential_energy == pytest.approx(float(compute_skewed_potential(end.z)), rel=1e-6)
    assert end.z_grad == pytest.approx(
        np.array(jax.grad(compute_skewed_potential)(end.z)), abs=1e-5
    )

    moved = jax.jacfwd(
        lambda state: jnp.concatenate(
            integrate_from(compute_skewed_potential, *state.reshape(2, -1), n_steps)[:2]
        )
    )
    assert np.linalg.det(moved(draw_start().ravel())) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("n_rows", [1, 23, 24, 43, 120])
def test_products_and_their_gradients_match_numpy(n_rows):
    random = np.random.default_rng(n_rows)
    matrix = random.standard_normal((n_rows, 17), np.float32)
    left, right = (random.standard_normal(size, np.float32) for size in matrix.shape)
    for found, expected in [
        (multiply_vector_matrix(left, matrix), left @ matrix),
        (multiply_matrix_vector(matrix, right), matrix @ right),
        (
            jax.grad(lambda state: multiply_vector_matrix(state, matrix) @ right)(left),
            matrix @ right,
        ),
        (
            jax.grad(lambda state: left @ multiply_matrix_vector(matrix, state))(right),
            left @ matrix,
        ),
    ]:
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("n_blocks", [1, 5])
@pytest.mark.parametrize("transposed", [False, True])
def test_block_products_and_their_gradients_match_numpy(n_blocks, transposed):
    random = np.random.default_rng(n_blocks)
    matrices = random.standard_normal((30, 30, n_blocks), np.float32)
    vectors, weights = random.standard_normal((2, 30, n_blocks), np.float32)
    expected = matrices.swapaxes(0, 1) if transposed else matrices
    product, pullback = jax.vjp(lambda v: multiply_blocks(matrices, v, transposed), vectors)
    assert product == pytest.approx(np.einsum("ijb,jb->ib", expected, vectors), abs=1e-4)
    assert pullback(weights)[0] == pytest.approx(
        np.einsum("ijb,ib->jb", expected, weights), abs=1e-4
    )
