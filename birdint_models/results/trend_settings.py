"""Validates the `[trends]` settings before any fit starts."""

from collections.abc import Iterable

from birdint_models.errors import InputError
from birdint_models.geography.study_area import read_region_layers
from birdint_models.periods import Period, parse_period
from birdint_models.settings import Settings

BUILT_IN_REGION_TYPES = ("range", "bcr")


def list_trend_periods(
    study_years: Period, requested_periods: Iterable[Period] = ()
) -> list[Period]:
    """Return `study_years`, then the distinct `requested_periods`."""
    periods = list(
        dict.fromkeys(parse_period(p, "trends.periods") for p in (study_years, *requested_periods))
    )
    for start, end in periods:
        if not study_years[0] <= start < end <= study_years[1]:
            raise InputError(
                "trends.periods must be [first, last], with first before last and both within "
                f"study.years ({study_years[0]} to {study_years[1]}); got [{start}, {end}]."
            )
    return periods


def select_last_ten_years(data_years: Period) -> Period:
    """Ten yearly changes, and so eleven years, or as many as there are."""
    return max(data_years[0], data_years[1] - 10), data_years[1]


def select_three_generations(data_years: Period, generation_years: float) -> Period:
    """At least ten years, as far as the data reach."""
    length = max(10, round(3 * generation_years))
    return max(data_years[0], data_years[1] - length), data_years[1]


def check_trend_settings(settings: Settings) -> list[str]:
    """Validate `settings.trends`, and return summary lines of its periods and regions."""
    periods = list_trend_periods(settings.study.years, settings.trends.periods)
    summary_lines = ["Trend periods: " + ", ".join(f"{start}-{end}" for start, end in periods)]
    for region_type in settings.trends.regions:
        if region_type.strip().lower() in ("", *BUILT_IN_REGION_TYPES):
            raise InputError(
                f"trends.regions: the name {region_type!r} is empty or reserved (`range` and "
                "`bcr` are built in). Choose another name, such as `state`."
            )
    for region_type, regions in read_region_layers(settings).items():
        summary_lines.append(f"Trend regions ({region_type}): {len(regions)}")
    return summary_lines
