"""Estimates overdispersion relative to the multinomial, and widens a posterior to match it."""

from typing import NamedTuple

import numpy as np
from scipy import stats

SIGNIFICANCE_LEVEL = 0.05
MIN_DEGREES_OF_FREEDOM = 0.25


class Dispersion(NamedTuple):
    """Covariance of the rates relative to the multinomial's, in whitened coordinates."""

    inflation: np.ndarray  # shape (period, period)
    degrees_of_freedom: float
    p_value: float  # of an inflation this large under the multinomial


def estimate_between_unit_dispersion(
    scores: np.ndarray, leverages: np.ndarray
) -> Dispersion | None:
    """Compute the sandwich estimate, with Bell and McCaffrey's small-sample correction.

    `scores` has shape (unit, period). `leverages` is each unit's fraction of the Fisher
    information, with shape (unit, period, period). Returns None if one unit has nearly all of it.
    """
    n_periods = scores.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(leverages)
    degrees_of_freedom = n_periods / np.sum(eigenvalues**2) - 1
    if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM or eigenvalues.max() > 1 - 1e-6:
        return None
    corrected_scores = np.einsum(
        "uij,uj,ukj,uk->ui", eigenvectors, (1 - eigenvalues) ** -0.5, eigenvectors, scores
    )
    inflation, degrees_of_freedom = (
        corrected_scores.T @ corrected_scores,
        max(degrees_of_freedom, 1),
    )
    statistic = np.trace(inflation) * degrees_of_freedom
    p_value = stats.chi2.sf(statistic, n_periods * degrees_of_freedom)
    return Dispersion(inflation, degrees_of_freedom, float(p_value))


def estimate_within_unit_dispersion(
    count: np.ndarray, probability: np.ndarray, unit: np.ndarray, n_periods: int
) -> Dispersion | None:
    """Compute Pearson's estimate. The test uses its exact variance, valid for sparse counts."""
    totals, n_surveys = np.bincount(unit, count), np.bincount(unit)
    degrees_of_freedom = len(count) - len(totals) - n_periods
    if degrees_of_freedom < 1:
        return None
    probability = np.maximum(probability, 1e-100)
    expected = probability * totals[unit]
    inflation = np.sum((count - expected) ** 2 / expected) / degrees_of_freedom
    sparsity = (np.bincount(unit, 1 / probability) - n_surveys**2 - 2 * n_surveys + 2) / totals
    variance = max(2 * degrees_of_freedom + sparsity.sum(), degrees_of_freedom)
    effective_degrees_of_freedom = 2 * degrees_of_freedom**2 / variance
    p_value = stats.chi2.sf(inflation * effective_degrees_of_freedom, effective_degrees_of_freedom)
    return Dispersion(inflation * np.eye(n_periods), degrees_of_freedom, float(p_value))


def widen_deviations(
    deviations: np.ndarray, dispersion: Dispersion, rng: np.random.Generator
) -> np.ndarray:
    """Rescale whitened `deviations` to Student's t with the inflated variance; never shrink."""
    variances, eigenvectors = np.linalg.eigh(dispersion.inflation)
    n_draws, degrees_of_freedom = len(deviations), dispersion.degrees_of_freedom
    chi_square = rng.chisquare(degrees_of_freedom, (n_draws, 1))
    scales = np.sqrt(np.maximum(variances * degrees_of_freedom / chi_square, 1))
    return (deviations @ eigenvectors * scales) @ eigenvectors.T
