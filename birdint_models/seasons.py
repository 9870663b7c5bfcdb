"""A span of days that recurs each year."""

from datetime import date, timedelta
from functools import cache

type Season = tuple[str, str]  # the first and last day as MM-DD; it may span the new year

BBS_SEASON: Season = ("05-20", "07-15")
_LEAP_YEAR = 2000


def parse_month_day(text: str) -> date:
    try:
        month, day = map(int, text.split("-"))
        return date(_LEAP_YEAR, month, day)
    except ValueError, OverflowError:
        raise ValueError(f'{text!r} is not a month and day, such as "06-01"') from None


@cache
def list_season_days(season: Season) -> tuple[int, ...]:
    """Each day as MMDD."""
    first, last = map(parse_month_day, season)
    days = (date(_LEAP_YEAR, 1, 1) + timedelta(offset) for offset in range(366))
    return tuple(
        100 * day.month + day.day
        for day in days
        if (first <= day <= last if first <= last else not last < day < first)
    )


def describe_season(season: Season) -> str:
    return " to ".join(f"{day.day} {day:%B}" for day in map(parse_month_day, season))
