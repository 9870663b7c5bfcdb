"""Poisson probabilities with normal noise on the log rate integrated out."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_MIN_LOG_RATE, _KNOT_SPACING, _N_KNOTS = -32.0, 0.25, 209
_NOISE = np.linspace(-7, 7, 85, dtype=np.float32)
_NOISE_WEIGHTS = np.exp(-(_NOISE**2) / 2) / np.exp(-(_NOISE**2) / 2).sum()
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(13)


@jax.custom_jvp
def compute_positive_probability(log_rate: Array, sd: Array) -> Array:
    """P(count > 0). One function serves all rows, so it is tabulated and interpolated."""
    knots = _MIN_LOG_RATE + _KNOT_SPACING * np.arange(_N_KNOTS, dtype=np.float32)
    rates = jnp.exp(jnp.minimum(knots[:, None] + sd * _NOISE, 30))
    table = jnp.log(-jnp.expm1(-rates) @ _NOISE_WEIGHTS)
    position = jnp.clip((log_rate - _MIN_LOG_RATE) / _KNOT_SPACING, 1, _N_KNOTS - 3)
    knot = position.astype(np.int32)
    y0, y1, y2, y3 = (
        table.at[knot + shift].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for shift in (-1, 0, 1, 2)
    )
    x = position - knot
    second = y0 - 2 * y1 + y2
    third = y3 - 2 * y2 + y1 - second
    return jnp.exp(y1 + x * (y2 - y1 + (x - 1) * (second / 2 + (x + 1) * third / 6)))


@compute_positive_probability.defjvp
def _differentiate_positive_probability(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Forward-mode derivatives only read the table; reverse mode would scatter every row into it.
    log_rate, sd = primals
    function = compute_positive_probability.fun
    value, by_rate = jax.jvp(lambda at: function(at, sd), (log_rate,), (jnp.ones_like(log_rate),))
    _, by_sd = jax.jvp(lambda at: function(log_rate, at), (sd,), (jnp.ones_like(sd),))
    return value, by_rate * tangents[0] + by_sd * tangents[1]


def compute_log_kernel(count: Array, log_rate: Array, sd: Array) -> Array:
    """Of a positive count, up to a constant, by Gauss-Hermite quadrature about the mode."""
    mode, width = jax.lax.stop_gradient(_find_mode(count, log_rate, sd))

    def compute_log_integrand(noise: Array) -> Array:
        noisy = log_rate + sd * noise
        return count * (noisy - jnp.log(count) + 1) - jnp.exp(noisy) - noise**2 / 2

    height = jax.lax.stop_gradient(compute_log_integrand(mode))
    area = sum(
        float(weight)
        * jnp.exp(compute_log_integrand(mode + width * float(node)) - height + node**2 / 2)
        for node, weight in zip(_NODES.tolist(), _WEIGHTS, strict=True)
    )
    return height + jnp.log(width * area)


def _find_mode(count: Array, log_rate: Array, sd: Array) -> tuple[Array, Array]:
    """The integrand's mode and width, in standard deviations of the noise."""
    # The rate at the mode times sd**2 is Lambert's W of exp(target); Newton's method finds its log.
    variance = sd**2
    target = log_rate + variance * count + jnp.log(variance)
    log_w = jnp.where(target > 1, jnp.log(jnp.maximum(target, 1)), target - 0.5)
    for _ in range(3):
        w = jnp.exp(log_w)
        log_w -= (w + log_w - target) / (w + 1)
    w = jnp.exp(log_w)
    mode = jnp.where(w < 1, sd * count - w / sd, (log_w - jnp.log(variance) - log_rate) / sd)
    return mode, jax.lax.rsqrt(1 + w)
