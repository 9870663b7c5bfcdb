"""The exact posterior of phi, the ratio of abundance at a second survey to that at the first."""

import numpy as np
from numpy.typing import ArrayLike

from birdint_models.conditional.estimates import Ratio
from birdint_models.conditional.integration import Distribution, integrate_by_quadrature
from birdint_models.errors import InputError, InsufficientDataError

BLOCK_SIZE = 2**15  # values per block, sized to fit the CPU cache
NO_DETECTIONS_MESSAGE = (
    "no detections in any unit with effort at two times or more, so there is nothing to compare. "
    "Add surveys, or merge locations into larger ones."
)


def two_survey_trend(d1: ArrayLike, d2: ArrayLike, s1: ArrayLike = 1, s2: ArrayLike = 1) -> Ratio:
    """Estimate phi from each unit's counts `d1`, `d2` and efforts `s1`, `s2` (Jeffreys' prior)."""
    try:
        columns = np.array(np.broadcast_arrays(d1, d2, s1, s2), float).reshape(4, -1)
    except ValueError:
        raise InputError("d1, d2, s1 and s2 must be numeric, with one value per unit.") from None
    counts, efforts = columns[:2], columns[2:]
    validate_counts(counts, efforts, "unit", np.arange(columns.shape[1]))
    is_informative = (efforts > 0).all(axis=0) & (counts > 0).any(axis=0)
    if not is_informative.any():
        raise InsufficientDataError(NO_DETECTIONS_MESSAGE)
    return Ratio.from_log_ratio(compute_log_phi_posterior(*columns[:, is_informative]))


def validate_counts(
    count: np.ndarray, effort: np.ndarray, index_name: str, labels: np.ndarray
) -> None:
    """Raise `InputError` at the first invalid value, located by `labels` along the last axis."""
    violations = {
        "a count or effort is missing. Fill it in, or remove the survey": (
            ~np.isfinite(count + effort)
        ),
        "a count is negative. Counts are numbers of birds, 0 or more": count < 0,
        "a count is not a whole number. Give numbers of birds, not rates": count != np.floor(count),
        "a count exceeds 1e9. Check that it is a number of birds": count > 1e9,
        "an effort is negative. Give time spent, or anything proportional to it": effort < 0,
        "birds were counted with zero effort. Give the effort, or remove the survey": (
            (count > 0) & (effort == 0)
        ),
    }
    for message, is_invalid in violations.items():
        if is_invalid.any():
            raise InputError(f"{index_name} {labels[np.nonzero(is_invalid)[-1].min()]}: {message}.")


def compute_log_phi_posterior(
    d1: np.ndarray, d2: np.ndarray, s1: np.ndarray, s2: np.ndarray
) -> Distribution:
    n, r = d1 + d2, s2 / s1
    first_total, second_total = d1.sum(), d2.sum()

    def evaluate_log_density(log_phi: np.ndarray) -> np.ndarray:
        phi = np.exp(log_phi.clip(-300, 300))[:, None]
        log_normalizer, information = np.zeros((2, len(phi)))
        units_per_block = max(1, BLOCK_SIZE // len(phi))
        for start in range(0, len(n), units_per_block):
            odds = phi * r[start : start + units_per_block]
            log_normalizer += np.log1p(odds) @ n[start : start + units_per_block]
            information += (odds / (1 + odds) / (1 + odds)) @ n[start : start + units_per_block]
        return second_total * np.log(phi[:, 0]) - log_normalizer + np.log(information) / 2

    initial_value = np.log((second_total + 0.5) / (first_total + 0.5)) - n @ np.log(r) / n.sum()
    return integrate_by_quadrature(
        evaluate_log_density, initial_value, step_size=2 / np.sqrt(n.sum())
    )
