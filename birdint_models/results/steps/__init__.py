"""The registry of result steps."""

from birdint_models.results.steps.comparisons import (
    CV_COMPARISON,
    CV_QUARTILES,
    CV_SUMMARY,
    EFFORT_CORRELATION,
    PRECISION_GAIN,
)
from birdint_models.results.steps.fits import (
    CELL_ESTIMATES,
    COVARIATE_EFFECTS,
    FIT_DIAGNOSTICS,
    PARAMETER_ESTIMATES,
    PREDICTIVE_CHECKS,
)
from birdint_models.results.steps.groups import GROUP_INDICES, GROUP_TRENDS
from birdint_models.results.steps.regions import REGION_CELLS, REGION_OUTLINES
from birdint_models.results.steps.surveys import SURVEY_AGREEMENT
from birdint_models.results.steps.trends import (
    ANNUAL_INDICES,
    OMITTED_TRENDS,
    REGIONAL_TRENDS,
    ROLLING_TRENDS,
    TREND_AGREEMENT,
)

STEPS = (
    REGION_OUTLINES,
    REGION_CELLS,
    EFFORT_CORRELATION,
    PRECISION_GAIN,
    FIT_DIAGNOSTICS,
    CELL_ESTIMATES,
    PARAMETER_ESTIMATES,
    PREDICTIVE_CHECKS,
    CV_COMPARISON,
    CV_SUMMARY,
    CV_QUARTILES,
    ANNUAL_INDICES,
    REGIONAL_TRENDS,
    OMITTED_TRENDS,
    TREND_AGREEMENT,
    SURVEY_AGREEMENT,
    COVARIATE_EFFECTS,
    ROLLING_TRENDS,
    GROUP_INDICES,
    GROUP_TRENDS,
)
