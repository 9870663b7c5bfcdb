"""Posteriors from a log density: quadrature in one dimension, importance sampling in several."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy import integrate, interpolate, optimize, special, stats

from birdint_models.errors import InsufficientDataError

LogDensity = Callable[[np.ndarray], np.ndarray]  # one value for each point along the first axis

LOG_DENSITY_CUTOFF = 30  # tails are truncated this far below the mode's log density
SPLINE_TOLERANCE = 1e-5
PROPOSAL_DEGREES_OF_FREEDOM = 5
MIN_EFFECTIVE_SAMPLE_SIZE = 300


@dataclass(frozen=True)
class Distribution:
    """A univariate distribution, as its CDF tabulated at increasing `values`."""

    values: np.ndarray
    cumulative: np.ndarray

    @classmethod
    def from_samples(cls, points: np.ndarray, weights: np.ndarray | None = None) -> Self:
        order = np.argsort(points)
        sorted_weights = np.ones(len(points)) if weights is None else weights[order]
        return cls(
            points[order], (np.cumsum(sorted_weights) - sorted_weights / 2) / sorted_weights.sum()
        )

    def compute_quantiles(self, probability: np.ndarray | list[float]) -> np.ndarray:
        return np.interp(probability, self.cumulative, self.values)

    @property
    def p_negative(self) -> float:
        return float(np.interp(0, self.values, self.cumulative, left=0, right=1))


def integrate_by_quadrature(
    log_density: LogDensity, initial_value: float, step_size: float
) -> Distribution:
    """Tabulate the CDF, interpolating `log_density` by a cubic spline to save evaluations.

    `step_size` must not exceed the posterior's width.
    """

    def evaluate(value: float) -> float:
        return log_density(np.array([value]))[0]

    optimum = optimize.minimize_scalar(
        lambda z: -evaluate(initial_value + step_size * z), (0, 1), tol=1e-3
    )
    mode, max_log_density = initial_value + step_size * optimum.x, -optimum.fun
    bounds = []
    for offset in (-8 * step_size, 8 * step_size):
        while evaluate(mode + offset) > max_log_density - LOG_DENSITY_CUTOFF:
            offset *= 2
        bounds.append(mode + offset)
    nodes = np.linspace(bounds[0], bounds[1], 9)
    log_values = log_density(nodes) - max_log_density
    error = np.inf
    while error > SPLINE_TOLERANCE and len(nodes) < 4000:
        midpoints = (nodes[1:] + nodes[:-1]) / 2
        exact = log_density(midpoints) - max_log_density
        interpolated = interpolate.CubicSpline(nodes, log_values)(midpoints)
        error = np.max(
            np.abs(exact - interpolated) * np.exp(np.maximum(exact, -LOG_DENSITY_CUTOFF) / 2)
        )
        insertion_indices = np.arange(1, len(nodes))
        nodes, log_values = (
            np.insert(nodes, insertion_indices, midpoints),
            np.insert(log_values, insertion_indices, exact),
        )
    grid = np.linspace(bounds[0], bounds[1], 16_001)
    density = np.exp(interpolate.CubicSpline(nodes, log_values)(grid))
    cumulative = integrate.cumulative_trapezoid(density, initial=0)
    return Distribution(grid, cumulative / cumulative[-1])


def draw_importance_sample(
    log_density: LogDensity, scales: np.ndarray, n_points: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return Sobol points and importance weights. `scales` approximate the posterior's widths."""

    def compute_loss(scaled: np.ndarray) -> float:
        return -log_density((scales * scaled)[None])[0]

    optimum = optimize.minimize(
        compute_loss, np.zeros(len(scales)), jac="3-point", options={"gtol": 1e-2}
    )
    centre, covariance = optimum.x, np.linalg.inv(_estimate_hessian(compute_loss, optimum.x))
    proposal = stats.t(PROPOSAL_DEGREES_OF_FREEDOM)
    for _ in range(6):
        standard_points = proposal.ppf(
            stats.qmc.Sobol(len(scales), bits=52, rng=rng).random(n_points)
        )
        scaled = centre + standard_points @ np.linalg.cholesky(covariance).T
        weights = special.softmax(
            log_density(scales * scaled) - proposal.logpdf(standard_points).sum(1)
        )
        effective_sample_size = 1 / np.sum(weights**2)
        if effective_sample_size > n_points * 0.6:
            break
        # Adapt to a skewed posterior by moment matching, regularized by the previous covariance.
        centre = weights @ scaled
        covariance = 0.1 * covariance + (scaled - centre).T * weights @ (scaled - centre)
    if not effective_sample_size >= MIN_EFFECTIVE_SAMPLE_SIZE:
        raise InsufficientDataError(
            "importance sampling reached an effective sample size of "
            f"{effective_sample_size:.0f}, below the minimum of {MIN_EFFECTIVE_SAMPLE_SIZE}. Use "
            "fewer change points."
        )
    return scales * scaled, weights


def _estimate_hessian(loss: Callable[[np.ndarray], float], point: np.ndarray) -> np.ndarray:
    offsets = 0.1 * np.eye(len(point))
    hessian = np.empty_like(offsets)
    for i, j in combinations_with_replacement(range(len(point)), 2):
        stencil_terms = [
            a * b * loss(point + a * offsets[i] + b * offsets[j]) for a in (1, -1) for b in (1, -1)
        ]
        hessian[i, j] = hessian[j, i] = sum(stencil_terms) / 0.04
    eigenvalues, eigenvectors = np.linalg.eigh(hessian)
    return eigenvectors * np.maximum(eigenvalues, 1e-8) @ eigenvectors.T
