"""Measures the conditional trend test's speed, and each form's bias and interval coverage."""

import time
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from birdint_models.conditional.estimates import Form
from birdint_models.conditional.trends import conditional_trends
from birdint_models.conditional.two_surveys import two_survey_trend

TRUE_RATE, REPLICATES = -0.1, 200
DESIGNS = ((300, 5), (20, 2), (5, 5))  # units and times
NOISE_VARIANCES = (0, 0.3, 1)


def time_two_survey_trend(n_units: int, rng: np.random.Generator) -> float:
    effort = rng.exponential(1, (2, n_units))
    counts = rng.poisson(5 * effort)
    start_time = time.process_time()
    two_survey_trend(*counts, *effort)
    return time.process_time() - start_time


def simulate_counts(
    n_units: int, n_times: int, variance: float, rng: np.random.Generator
) -> pd.DataFrame:
    location, time_index = np.divmod(np.arange(n_units * n_times), n_times)
    mean = rng.lognormal(1.5, 0.7, n_units)[location] * np.exp(TRUE_RATE * time_index)
    if variance:
        mean *= rng.gamma(1 / variance, variance, len(mean))
    columns = {"location": location, "time": time_index, "count": rng.poisson(mean), "effort": 1}
    return pd.DataFrame(columns)


def main() -> None:
    rng = np.random.default_rng(1)
    small_seconds, large_seconds = (
        time_two_survey_trend(10**5, rng),
        time_two_survey_trend(10**6, rng),
    )
    print(
        f"A million units: {large_seconds:.2f} CPU seconds, {large_seconds / small_seconds:.1f} "
        "times 100,000 units"
    )
    rows = []
    for (n_units, n_times), variance, _ in product(DESIGNS, NOISE_VARIANCES, range(REPLICATES)):
        counts = simulate_counts(n_units, n_times, variance, rng)
        for form in get_args(Form):
            ratio = conditional_trends(counts, form=form).trends[0].per_time
            is_covered = ratio.q025 < np.exp(TRUE_RATE) < ratio.q975
            rows.append((n_units, variance, form, np.log(ratio.q50), is_covered))
    results = pd.DataFrame(rows, columns=["units", "noise variance", "form", "rate", "covered"])
    print(f"True rate {TRUE_RATE}, {REPLICATES} replicates")
    print(results.groupby(["units", "noise variance", "form"]).agg(["mean", "sem"]).round(3))


if __name__ == "__main__":
    main()
