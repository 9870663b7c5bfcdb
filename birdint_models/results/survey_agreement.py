"""Compares a survey's own trend with the BBS-only model's, in the same cells and years."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from birdint_models.model.lattice import Lattice
from birdint_models.model.surveys import Survey
from birdint_models.results.draws import convert_to_percent, pool_chains

MIN_DETECTIONS = 20
MIN_DEGREES_OF_FREEDOM = 2
N_NEWTON_STEPS = 25
SIGNIFICANCE_LEVEL = 0.05


class Slope(NamedTuple):
    """Of the log rate on year."""

    estimate: float
    standard_error: float
    degrees_of_freedom: int


def estimate_slope(survey: Survey, n_years: int) -> Slope | None:
    """By Poisson regression with an intercept for each group; None if there are too few data.

    The standard error is clustered by cell and year, since a cell's sites share a bad year.
    """
    group, count = survey.group, survey.count
    year = survey.cell_year % n_years

    def average_by_group(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (np.bincount(group, values * weights) / np.bincount(group, weights).clip(1e-300))[
            group
        ]

    totals = np.bincount(group, count)[group]
    is_informative = (totals > 0) & ~np.isclose(year, average_by_group(year, np.ones(len(year))))
    clusters = np.unique(survey.cell_year[is_informative])
    degrees_of_freedom = len(clusters) - len(np.unique(clusters // n_years)) - 1
    if (
        count[is_informative] > 0
    ).sum() < MIN_DETECTIONS or degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
        return None
    design = np.column_stack([year - year.mean(), survey.covariates])
    scales = design.std(axis=0).clip(1e-12)
    design, coefficients = design / scales, np.zeros(design.shape[1])
    for _ in range(N_NEWTON_STEPS):
        rate = np.exp(survey.offset + design @ coefficients)
        expected = totals * rate / np.bincount(group, rate)[group]
        centred = design - np.transpose([average_by_group(column, rate) for column in design.T])
        covariance = np.linalg.pinv(centred.T * expected @ centred, rtol=1e-10, hermitian=True)
        coefficients += np.clip(covariance @ centred.T @ (count - expected), -1, 1)
    influence = np.bincount(survey.cell_year, centred @ covariance[0] * (count - expected))
    variance = max(influence @ influence * len(clusters) / degrees_of_freedom, covariance[0, 0])
    return Slope(coefficients[0] / scales[0], np.sqrt(variance) / scales[0], degrees_of_freedom)


def compare_with_bbs(survey: Survey, lattice: Lattice, posterior: xr.DataTree) -> dict[str, object]:
    """A row of `survey_agreement`. `posterior` is the BBS-only fit on the cells of `lattice`."""
    log_gamma, n_years = posterior["posterior"].dataset["log_gamma"], len(lattice.years)
    is_shared_year = np.isin(lattice.years[survey.cell_year % n_years], log_gamma["year"])
    survey = survey.select_rows(np.flatnonzero(is_shared_year))
    if not (is_shared_year.any() and (slope := estimate_slope(survey, n_years))):
        return {"source": survey.name}
    cell, year = np.divmod(survey.cell_year, n_years)
    years, cells = lattice.years[year.min() : year.max() + 1], np.unique(cell[survey.count > 0])
    # Each cell and year has the weight that it has in the survey's own slope.
    visits = np.bincount(survey.cell_year, minlength=np.prod(lattice.shape)).reshape(lattice.shape)
    shares = visits[cells, year.min() : year.max() + 1] / visits[cells].sum(axis=1, keepdims=True)
    centred = years - (shares @ years)[:, None]
    weights = np.bincount(cell, survey.count)[cells, None] * shares * centred
    draws = pool_chains(log_gamma.isel(cell=cells).sel(year=years).values)
    bbs_slopes = np.einsum("dcy,cy->d", draws, weights / np.sum(weights * centred))
    margin = stats.t.isf(SIGNIFICANCE_LEVEL / 2, slope.degrees_of_freedom) * slope.standard_error
    bbs_margin = stats.norm.isf(SIGNIFICANCE_LEVEL / 2) * bbs_slopes.std()
    values = (
        slope.estimate + np.array([0, -margin, margin]),
        np.quantile(bbs_slopes, [0.5, 0.025, 0.975]),
    )
    names = (f"{n}_{part}" for n in ("survey", "bbs") for part in ("pct_per_year", "q025", "q975"))
    return {
        "source": survey.name,
        "start_year": years[0],
        "end_year": years[-1],
        **dict(zip(names, convert_to_percent(np.concatenate(values)), strict=True)),
        "trends_conflict": abs(slope.estimate - bbs_slopes.mean()) > np.hypot(margin, bbs_margin),
    }
