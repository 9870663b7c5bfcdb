"""A monotone transform that gives a standard normal coordinate an approximate skewness.

A group with few detections has a prior's left tail and the likelihood's steep right one. Without
the transform, those right tails cause most of a trajectory's energy error.
"""

import jax
import jax.numpy as jnp
from jax import Array

# The transform is a hyperbola, `z + slope * (sqrt(z**2 + WIDTH**2) - MEAN_RADIUS)`.
WIDTH = 2.0
MEAN_RADIUS = 2.2186  # the mean of that root, so that the result's mean is 0
MAX_SLOPE = 0.6
CURVATURE_GROWTH = 0.8  # third derivative of a log likelihood over its second; 1 for Poisson counts


def compute_skew_slope(likelihood_precision: Array, sd: Array) -> Array:
    """For an effect with conditional `sd`, by the Cornish-Fisher expansion."""
    slope = -CURVATURE_GROWTH * WIDTH / 3 * likelihood_precision * sd**3
    return slope * jax.lax.rsqrt(1 + (slope / MAX_SLOPE) ** 2)


def apply_skew(z: Array, slope: Array) -> tuple[Array, Array]:
    """The skewed value, and its derivative by `z`."""
    radius = jnp.sqrt(z**2 + WIDTH**2)
    return z + slope * (radius - MEAN_RADIUS), 1 + slope * z / radius


def remove_skew(value: Array, slope: Array) -> Array:
    shifted, factor = value + slope * MEAN_RADIUS, 1 - slope**2
    return (shifted - slope * jnp.sqrt(shifted**2 + WIDTH**2 * factor)) / factor
