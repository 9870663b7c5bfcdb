"""The attributions that data providers require, which are included with every result."""

from birdint_models.settings import Settings
from birdint_models.sources.registry import SURVEYS

REGIONS_CREDIT = "Bird Conservation Regions: North American Bird Conservation Initiative (NABCI)."


def list_credits(settings: Settings) -> dict[str, str]:
    configured_surveys = [survey for survey in SURVEYS.values() if survey.list_paths(settings)]
    credits = {
        f"credit_{name}": text
        for survey in configured_surveys
        for name, text in survey.list_credits(settings).items()
    }
    credits["credit_regions"] = REGIONS_CREDIT
    for name, covariate in settings.covariates.items():
        if covariate.credit:
            credits[f"credit_covariate_{name}"] = covariate.credit
    if terms := [survey.terms_of_use for survey in configured_surveys if survey.terms_of_use]:
        credits["terms"] = " ".join(terms)
    return credits
