"""Indicators for groups of species: the geometric mean of their indices, draw by draw."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from birdint_models.errors import InputError
from birdint_models.periods import Period, clip_period
from birdint_models.results.draws import compute_quantiles
from birdint_models.results.grades import classify_trends
from birdint_models.results.trends import compute_slope, summarise_trend


class GroupIndicator:
    """`indices` has for each species its index in one region, with a row per draw and a column per
    year. A species joins in its first year at the group's level, and so never shifts it.
    """

    def __init__(self, indices: Mapping[str, pd.DataFrame], seed: int = 1) -> None:
        if not indices:
            raise InputError("indices must have at least one species.")
        years = np.concatenate([draws.columns for draws in indices.values()])
        self.years = np.arange(years.min(), years.max() + 1)
        n_draws, random = min(map(len, indices.values())), np.random.default_rng(seed)
        # Fits share a seed, so their draws are shuffled to make the species independent.
        self.log_indices = np.log(
            [
                draws.reindex(columns=self.years).to_numpy(float)[
                    random.permutation(len(draws))[:n_draws]
                ]
                for _, draws in sorted(indices.items())
            ]
        )  # by species, draw and year
        changes = np.diff(self.log_indices, axis=2)
        n_changes = np.isfinite(changes[:, 0]).sum(axis=0)
        # The series ends where no species links one year to the next.
        n_years = 1 + int(np.argmin(np.append(n_changes, 0)))
        mean_changes = np.nansum(changes, axis=0)[:, : n_years - 1] / n_changes[: n_years - 1]
        self.years, self.log_indices = self.years[:n_years], self.log_indices[..., :n_years]
        self.log_indicator = np.pad(mean_changes.cumsum(axis=1), [(0, 0), (1, 0)])

    def tabulate_indices(self) -> pd.DataFrame:
        """One row per year; 1 in the first."""
        n_species = np.isfinite(self.log_indices[:, 0]).sum(axis=0)
        quantiles = compute_quantiles(self.log_indicator, np.exp)
        return pd.DataFrame({"year": self.years, "n_species": n_species, **quantiles})

    def tabulate_trends(self, periods: Iterable[Period] = ()) -> pd.DataFrame:
        """One row for the whole series, and for each of `periods` as far as it overlaps that."""
        span = int(self.years[0]), int(self.years[-1])
        clipped = dict.fromkeys(filter(None, (clip_period(p, span) for p in (span, *periods))))
        trends = pd.concat(map(self._tabulate_trend, clipped), ignore_index=True)
        return trends.assign(trend_class=classify_trends(trends))

    def _tabulate_trend(self, period: Period) -> pd.DataFrame:
        in_period = self.log_indices[..., (self.years >= period[0]) & (self.years <= period[1])]
        is_complete = np.isfinite(in_period[:, 0]).all(axis=1)
        shares = {"q025": np.nan, "q50": np.nan, "q975": np.nan}
        if is_complete.any():
            by_draw = np.nan_to_num(self.log_indices[is_complete]).swapaxes(0, 1)
            is_declining = compute_slope(by_draw, self.years, period) < 0
            shares = {n: q.item() for n, q in compute_quantiles(is_declining.mean(axis=1)).items()}
        return summarise_trend(self.log_indicator[:, None], self.years, period).assign(
            n_species=(np.isfinite(in_period[:, 0]).sum(axis=1) > 1).sum(),
            share_declining=shares["q50"],
            share_declining_q025=shares["q025"],
            share_declining_q975=shares["q975"],
        )
