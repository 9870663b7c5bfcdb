"""Simulated power of the two-survey test. Each observer surveys one location twice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from birdint_models.conditional.two_surveys import compute_log_phi_posterior
from birdint_models.errors import InputError

MAX_UNITS_PER_REPLICATE = 2e6
MAX_TOTAL_UNITS = 2e8
MAX_TOTAL_REPLICATES = 100_000


@dataclass(frozen=True)
class PowerDesign:
    """The defaults are the published study of a rare species: over 99% of counts are zero."""

    ratios: Sequence[float] = (0.5, 0.9, 0.95)
    observers: Sequence[int] = (10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7)
    replicates: int = 200
    abundance: float = 10  # Poisson mean of the birds per location at the first survey
    mean_effort: float = 0.1  # exponential, independent for each survey
    detection: Sequence[float] = (0.01, 10)  # Beta shapes of an observer's detection rate
    certainty: float = 0.95  # posterior probability threshold for detecting the change
    seed: int = 1

    def __post_init__(self) -> None:
        for name in ("ratios", "observers", "replicates", "abundance", "mean_effort", "detection"):
            values = np.ravel(getattr(self, name))
            if not (len(values) and np.all((values > 0) & (values <= 1e12))):
                raise InputError(f"{name} must be in (0, 1e12]; got {getattr(self, name)}.")
        if len(self.detection) != 2:
            raise InputError(f"detection must be two Beta shape parameters; got {self.detection}.")
        if not 0.5 < self.certainty < 1 or self.seed < 0:
            raise InputError(
                "certainty must be in (0.5, 1) and seed non-negative; "
                f"got certainty={self.certainty}, seed={self.seed}."
            )
        if (expected_count := self.compute_expected_count(max(self.ratios))) > 1e6:
            raise InputError(
                f"The expected count per observer must be at most 1e6; got {expected_count:g}. "
                "Reduce abundance or mean_effort."
            )
        n_units = np.outer(
            [min(self.compute_expected_count(r), 1) for r in self.ratios], self.observers
        )
        if (
            n_units.max() > MAX_UNITS_PER_REPLICATE
            or n_units.sum() * self.replicates > MAX_TOTAL_UNITS
            or n_units.size * self.replicates > MAX_TOTAL_REPLICATES
        ):
            raise InputError(
                f"The power study is too large: the limits are {MAX_UNITS_PER_REPLICATE:,.0f} "
                f"observers with detections per replicate, {MAX_TOTAL_UNITS:,.0f} in total, and "
                f"{MAX_TOTAL_REPLICATES:,} replicates in total. Reduce observers or replicates."
            )

    def compute_expected_count(self, ratio: float) -> float:
        detection = self.detection[0] / sum(self.detection)
        return detection * self.abundance * self.mean_effort * (1 + ratio)


def simulate_power(design: PowerDesign) -> pd.DataFrame:
    """Estimate the probability of detecting a decline, or an increase if the ratio exceeds 1."""
    rng = np.random.default_rng(design.seed)
    rows = []
    for ratio in design.ratios:
        for n_observers in sorted(design.observers):
            n_detected = n_birds = 0
            for _ in range(design.replicates):
                d1, d2, s1, s2 = draw_detections(design, ratio, n_observers, rng)
                p_decline = compute_log_phi_posterior(d1, d2, s1, s2).p_negative if len(d1) else 0.5
                n_detected += (p_decline if ratio <= 1 else 1 - p_decline) > design.certainty
                n_birds += d1.sum() + d2.sum()
            rows.append(
                (ratio, n_observers, n_birds / design.replicates, n_detected / design.replicates)
            )
    table = pd.DataFrame(rows, columns=["phi", "observers", "birds", "power"])
    variance = table["power"] * (1 - table["power"]) / design.replicates
    return table.assign(standard_error=np.sqrt(variance))


def draw_detections(
    design: PowerDesign, ratio: float, n_observers: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Return d1, d2, s1 and s2 of observers with a detection; others do not affect the test.

    For a rare species most observers have none, so this uses rejection sampling: candidates are
    drawn in proportion to their expected count m and accepted with probability P(count > 0) / m.
    """
    is_rare = design.compute_expected_count(ratio) < 1
    n_candidates = (
        rng.binomial(n_observers, design.compute_expected_count(ratio)) if is_rare else n_observers
    )
    # Size-biasing a Beta, Poisson or gamma variable adds 1 to its shape or value.
    size_bias = int(is_rare)
    is_second = rng.random(n_candidates) < ratio / (1 + ratio)
    s1, s2 = rng.gamma(1 + size_bias * np.array([~is_second, is_second]), design.mean_effort)
    detection = rng.beta(design.detection[0] + size_bias, design.detection[1], n_candidates)
    expected = (
        detection * (size_bias + rng.poisson(design.abundance, n_candidates)) * (s1 + ratio * s2)
    )
    if is_rare:
        is_accepted = rng.random(n_candidates) * expected < -np.expm1(-expected)
        first_arrival = -np.log1p(rng.random(n_candidates) * np.expm1(-expected))
        total = is_accepted * (1 + rng.poisson(np.maximum(expected - first_arrival, 0)))
    else:
        total = rng.poisson(expected)
    d1 = rng.binomial(total, s1 / (s1 + ratio * s2))
    return tuple(column[total > 0] for column in (d1, total - d1, s1, s2))
