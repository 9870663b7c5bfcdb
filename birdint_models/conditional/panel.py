"""The posterior of one group's rates of change, from units surveyed at any number of times.

Given a unit's total, its counts are multinomial, with probabilities proportional to effort times
exp(rate x time). The overdispersed form is Dirichlet-multinomial, with parameters that sum to
the concentration times the unit's number of surveys.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse, special

from birdint_models.conditional.dispersion import (
    SIGNIFICANCE_LEVEL,
    estimate_between_unit_dispersion,
    estimate_within_unit_dispersion,
    widen_deviations,
)
from birdint_models.conditional.estimates import Form
from birdint_models.conditional.integration import (
    Distribution,
    draw_importance_sample,
    integrate_by_quadrature,
)
from birdint_models.conditional.two_surveys import compute_log_phi_posterior
from birdint_models.errors import InsufficientDataError

N_DRAWS = 2**16
BLOCK_SIZE = 2**17  # rows times points per block, sized to fit the CPU cache
TARGET_ROW_EVALUATIONS = 5e6  # importance sampling budget; large tables need fewer points
MAX_LOG_CONCENTRATION = 18  # effectively multinomial; log-gamma differences stay accurate


@dataclass(frozen=True)
class RatePosterior:
    rates: list[Distribution]  # of the change in log abundance per unit of time, in each period
    draws: np.ndarray  # shape (draw, period), shuffled
    form: Form = "poisson"  # the resolved form; never "auto"
    concentration: float | None = None


class Panel:
    """`surveys` has `unit`, `time`, `count` and `effort`, sorted by `unit` and `time`."""

    def __init__(self, surveys: pd.DataFrame, period_edges: np.ndarray) -> None:
        self.count = surveys["count"].to_numpy(float)
        self.effort = surveys["effort"].to_numpy(float)
        self.unit = pd.factorize(surveys["unit"])[0]
        self.unit_starts = np.flatnonzero(np.diff(self.unit, prepend=-1))
        self.n_surveys = np.bincount(self.unit)
        rows = np.arange(len(surveys))
        self.unit_indicator = sparse.csr_array(
            (np.ones(len(rows)), rows, np.append(self.unit_starts, len(rows)))
        )
        self.totals = self.unit_indicator @ self.count
        self.time = surveys["time"].to_numpy(float)
        # Time spent in each period since the unit's first survey.
        elapsed = self.time[:, None].clip(period_edges[:-1], period_edges[1:])
        self.elapsed = elapsed - elapsed[self.unit_starts][self.unit]
        self.log_effort = np.log(self.effort)[:, None]
        # Most nonzero counts are 1, which needs no log-gamma evaluation.
        self.single_count_rows, self.multiple_count_rows = (
            np.flatnonzero(self.count == 1),
            np.flatnonzero(self.count > 1),
        )

    @cached_property
    def _unit_frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct (n_surveys, total count) pairs, and the number of units with each."""
        return np.unique(np.column_stack([self.n_surveys, self.totals]), axis=0, return_counts=True)

    def compute_posterior(self, form: Form, rng: np.random.Generator) -> RatePosterior:
        posterior = self._integrate(form == "overdispersed", rng)
        if form in ("poisson", "overdispersed"):
            return posterior
        return self._widen_posterior(posterior, form, rng)

    def _widen_posterior(
        self, posterior: RatePosterior, form: Form, rng: np.random.Generator
    ) -> RatePosterior:
        """Inflate the variance. If `form` is "auto", only for significant overdispersion."""
        centre = np.median(posterior.draws, axis=0)
        probability = np.exp(self._compute_log_probabilities(centre[:, None]))
        expected = probability * self.totals[self.unit, None]
        cholesky_factor = np.linalg.cholesky(self._compute_fisher_information(probability)[0])
        centred = self.elapsed - (self.unit_indicator @ (probability * self.elapsed))[self.unit]
        whitened = np.linalg.solve(cholesky_factor, centred.T).T
        scores = self.unit_indicator @ ((self.count[:, None] - expected) * whitened)
        leverages = np.stack(
            [self.unit_indicator @ (expected * x[:, None] * whitened) for x in whitened.T], 1
        )
        between = estimate_between_unit_dispersion(scores, leverages)
        within = estimate_within_unit_dispersion(
            self.count, probability[:, 0], self.unit, len(centre)
        )
        estimates = [estimate for estimate in (between, within) if estimate]
        if form == "auto" and all(estimate.p_value > SIGNIFICANCE_LEVEL for estimate in estimates):
            return posterior
        if not estimates:
            raise InsufficientDataError(
                f"{len(self.count)} surveys of units with detections are too few to estimate "
                "dispersion. Use the Poisson form."
            )
        # Only the between-unit estimate detects heterogeneous trends, but it is noisy with few
        # units.
        if between and (between.degrees_of_freedom >= 4 or between.p_value <= SIGNIFICANCE_LEVEL):
            dispersion = between
        else:
            dispersion = estimates[-1]
        deviations = widen_deviations((posterior.draws - centre) @ cholesky_factor, dispersion, rng)
        draws = centre + deviations @ np.linalg.inv(cholesky_factor)
        return RatePosterior(
            [Distribution.from_samples(rate) for rate in draws.T], draws, "widened"
        )

    def _integrate(self, overdispersed: bool, rng: np.random.Generator) -> RatePosterior:
        n_periods = self.elapsed.shape[1]
        if np.linalg.matrix_rank(self.elapsed.T @ self.elapsed) < n_periods:
            raise InsufficientDataError(
                f"the trends of the {n_periods} periods are not identifiable from the units with "
                "detections. Move or remove a change point."
            )
        stratified_uniforms = rng.permutation((np.arange(N_DRAWS) + 0.5) / N_DRAWS)
        # Lower bound on the posterior's width: each unit's total split between its first and last
        # survey.
        scales = 2 / np.sqrt(self.totals @ np.maximum.reduceat(self.elapsed, self.unit_starts) ** 2)
        if n_periods == 1 and not overdispersed:
            rate = self._integrate_single_rate(scales[0])
            return RatePosterior([rate], rate.compute_quantiles(stratified_uniforms)[:, None])
        if overdispersed:
            scales = np.append(scales, 2 / np.sqrt(len(self.totals)))
        n_points = 2 ** int(
            np.clip(np.log2(TARGET_ROW_EVALUATIONS / len(self.count)), 7 + len(scales), 16)
        )
        points, weights = draw_importance_sample(self.evaluate_log_density, scales, n_points, rng)
        marginals = [Distribution.from_samples(column, weights) for column in points.T]
        draws = points[np.searchsorted(np.cumsum(weights), stratified_uniforms), :n_periods]
        if not overdispersed:
            return RatePosterior(marginals, draws)
        concentration = np.exp(marginals[-1].compute_quantiles([0.5])).item()
        return RatePosterior(marginals[:n_periods], draws, "overdispersed", concentration)

    def evaluate_log_density(self, points: np.ndarray) -> np.ndarray:
        """Evaluate at `points`: the rates, then the log concentration if overdispersed."""
        points_per_block = max(1, BLOCK_SIZE // self.elapsed.size)
        blocks = np.split(points, range(points_per_block, len(points), points_per_block))
        return np.concatenate([self._evaluate_block(block.T) for block in blocks])

    def _integrate_single_rate(self, step_size: float) -> Distribution:
        times = np.unique(self.time)
        if len(times) > 2:
            return integrate_by_quadrature(
                lambda rates: self.evaluate_log_density(rates[:, None]), 0, step_size
            )
        log_phi = compute_log_phi_posterior(
            *self.count.reshape(-1, 2).T, *self.effort.reshape(-1, 2).T
        )
        return Distribution(log_phi.values / (times[1] - times[0]), log_phi.cumulative)

    def _evaluate_block(self, points: np.ndarray) -> np.ndarray:
        rates, log_concentration = np.split(points, [self.elapsed.shape[1]])
        log_probability = self._compute_log_probabilities(rates)
        log_prior = (
            np.linalg.slogdet(self._compute_fisher_information(np.exp(log_probability)))[1] / 2
        )  # Jeffreys'
        if not len(log_concentration):
            return self.count @ log_probability + log_prior
        # 1 / (1 + concentration) is uniform.
        log_prior += special.log_expit(log_concentration[0]) + special.log_expit(
            -log_concentration[0]
        )
        concentration = np.exp(log_concentration[0].clip(-30, MAX_LOG_CONCENTRATION))
        unique_pairs, pair_counts = self._unit_frequencies

        def compute_dirichlet_parameters(rows: np.ndarray) -> np.ndarray:
            probability = np.exp(np.maximum(log_probability[rows], -600))
            return self.n_surveys[self.unit[rows], None] * concentration * probability

        return (
            log_prior
            + np.log(compute_dirichlet_parameters(self.single_count_rows)).sum(axis=0)
            + _compute_log_rising_factorial(
                compute_dirichlet_parameters(self.multiple_count_rows),
                self.count[self.multiple_count_rows],
            ).sum(axis=0)
            - pair_counts
            @ _compute_log_rising_factorial(unique_pairs[:, :1] * concentration, unique_pairs[:, 1])
        )

    def _compute_log_probabilities(self, rates: np.ndarray) -> np.ndarray:
        log_weight = self.log_effort + self.elapsed @ rates
        log_weight -= np.maximum.reduceat(log_weight, self.unit_starts)[self.unit]
        return log_weight - np.log(self.unit_indicator @ np.exp(log_weight))[self.unit]

    def _compute_fisher_information(self, probability: np.ndarray) -> np.ndarray:
        """Return the multinomial Fisher information, with shape (point, period, period)."""
        elapsed = self.elapsed.T[:, :, None]
        deviations = np.array(
            [x - (self.unit_indicator @ (probability * x))[self.unit] for x in elapsed]
        )
        weighted = deviations * (probability * self.totals[self.unit, None])
        return np.einsum("irp,jrp->pij", weighted, deviations)


def _compute_log_rising_factorial(base: np.ndarray, count: np.ndarray) -> np.ndarray:
    return special.gammaln(base + count[:, None]) - special.gammaln(base)
