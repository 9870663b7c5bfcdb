"""Inclusive ranges of years."""

from numbers import Real
from typing import Any

from birdint_models.errors import InputError

Period = tuple[int, int]


def parse_period(value: Any, parameter: str) -> Period:
    years = list(value) if hasattr(value, "__iter__") else []
    are_integers = all(isinstance(year, Real) and year % 1 == 0 for year in years)
    if not (len(years) == 2 and are_integers and years[0] < years[1]):
        raise InputError(
            f"{parameter} must be (first, last): two integers, with first before last; "
            f"got {value!r}."
        )
    return int(years[0]), int(years[1])


def clip_period(period: Period, limits: Period) -> Period | None:
    """Return the intersection of `period` and `limits`, or None if it is under two years."""
    start, end = max(period[0], limits[0]), min(period[1], limits[1])
    return (start, end) if start < end else None
