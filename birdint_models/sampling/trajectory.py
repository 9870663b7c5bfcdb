"""Split Hamiltonian trajectories (Shahbaba et al. 2014), on NumPyro's leapfrog integrator.

Each step integrates a standard normal exactly, as a rotation in phase space. Only the residual
potential limits the step size, so the many effects with little data do not.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.hmc_util import IntegratorState, velocity_verlet


def integrate_trajectory(
    potential: Callable[[Array], Array], start: IntegratorState, step_size: Array, n_steps: Array
) -> IntegratorState:
    """Reversible and volume-preserving, for any `step_size` under pi.

    A `step_size` for each coordinate is equivalent to a diagonal mass matrix.
    """
    # With this quadratic term, a leapfrog step of length sin(step_size) is the exact rotation.
    correction = jnp.tan(step_size / 2) ** 2

    def compute_guiding_potential(position: Array) -> Array:
        # The term adds to the gradient but is zero in value, so the Metropolis test omits it.
        constant_position = jax.lax.stop_gradient(position)
        return potential(position) + jnp.sum(
            correction * constant_position * (position - constant_position)
        )

    def apply_end_correction(index: Array, state: IntegratorState) -> IntegratorState:
        # Leapfrog integrates the residual by the trapezoid rule; add Gregory's end corrections.
        inner = (index == 1).astype(np.float32) + (index == n_steps - 1)
        weight = (inner - (index == 0) - (index == n_steps)) / 12
        return state._replace(
            r=state.r - weight * step_size * (state.z_grad - (1 + correction) * state.z)
        )

    _, leapfrog = velocity_verlet(
        compute_guiding_potential, lambda _, momentum: momentum @ momentum / 2
    )
    end = jax.lax.fori_loop(
        0,
        n_steps,
        lambda index, state: leapfrog(jnp.sin(step_size), None, apply_end_correction(index, state)),
        start._replace(z_grad=start.z_grad + correction * start.z),
    )
    return apply_end_correction(n_steps, end)._replace(z_grad=end.z_grad - correction * end.z)
