"""Compares the held-out scores of two models on the same runs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from birdint_models.errors import InputError

RUN_COLUMNS = ["row_index", "route_id", "year", "cell_id", "count"]


class ScoreDifference(NamedTuple):
    gain: float  # in mean log predictive density per run
    standard_error: float  # clustered by cell; NaN with one cell
    n_runs: int
    converged: bool  # whether every fit behind both scores converged


def compare_scores(scores: pd.DataFrame, baseline: pd.DataFrame) -> ScoreDifference:
    """Each table has one model's rows of `score_held_out_runs`."""
    pairs = scores.merge(baseline, on=[*RUN_COLUMNS, "fold"], suffixes=("", "_baseline"))
    if not len(pairs) == len(scores) == len(baseline) > 0:
        raise InputError(
            f"scores and baseline must each have one model's rows, for the same runs and folds; "
            f"got {len(scores):,} and {len(baseline):,} rows, which make {len(pairs):,} pairs."
        )
    gain = pairs["log_predictive_density"] - pairs["log_predictive_density_baseline"]
    residuals = (gain - gain.mean()).groupby(pairs["cell_id"]).sum()
    return ScoreDifference(
        float(gain.mean()),
        float(np.sqrt(len(residuals) * residuals.var()) / len(pairs)),
        len(pairs),
        bool(pairs[["converged", "converged_baseline"]].all(axis=None)),
    )


def summarise_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """One row per model, compared with the BBS-only model."""
    rows = []
    for model, of_model in scores.groupby("model"):
        difference = compare_scores(of_model, scores[scores["model"] == "bbs"])
        rows.append(
            {
                "model": model,
                "n_runs": difference.n_runs,
                "log_predictive_density": of_model["log_predictive_density"].mean(),
                "gain_over_bbs": difference.gain,
                "gain_standard_error": difference.standard_error,
                "converged": difference.converged,
            }
        )
    return pd.DataFrame(rows)
