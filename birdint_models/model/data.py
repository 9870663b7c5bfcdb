"""The input tables of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

_SURVEY_FIELDS = ("bbs", "ebird", "sgs")


@dataclass(frozen=True)
class CountSurvey:
    """A survey of the user's own, with one row per visit.

    `rows` has `site`, `year`, `cell_id`, `count`, and optionally `observer_id`. `effort` names a
    column that the rate is proportional to, and `covariates` columns of numbers or categories.
    """

    rows: pd.DataFrame
    effort: str | None = None
    covariates: Sequence[str] = ()


@dataclass(frozen=True)
class Covariate:
    """`table` has `cell_id`, `value` and optionally `year`. `on` is abundance, trend or both."""

    table: pd.DataFrame
    on: Sequence[str] | str = ("abundance",)


@dataclass(frozen=True)
class SurveyData:
    """One species' counts, zero-filled, on the cells of its range.

    - `cells`: `cell_id`, `bcr`, and the centre's `x_m` and `y_m`. Optionally `area_share`, the
      share of the cell that the range index counts (by default 1). Units that are not grid cells
      also have `area_km2` and a list of `neighbour_ids`.
    - `bbs`: `route_id`, `observer_id`, `year`, `cell_id`, `count`, `is_first_year`, and optionally
      the route's `latitude` and `longitude`.
    - `ebird`: `observer_id`, `year`, `cell_id`, `count`, `is_stationary`, `distance_km`,
      `duration_min`, `n_observers`, `solar_seconds`, and optionally `zero_keep_rate`, the chance
      that the checklist would have been kept had its count been zero.
    - `sgs`: as `bbs`, with `stops`.
    - `bcr_shares`: `cell_id`, `bcr`, and the `area_share` of the cell in that BCR. By default a
      cell counts towards its own BCR alone.
    - `allow_no_zeros`: accept a table in which every survey recorded the species.
    - `other_surveys`: any further surveys, by name.
    - `covariates`: of the cells, by name.
    """

    cells: pd.DataFrame
    bbs: pd.DataFrame
    years: tuple[int, int]
    ebird: pd.DataFrame | None = None
    sgs: pd.DataFrame | None = None
    cell_size_m: int = 111_000
    flocking: bool = False
    bcr_shares: pd.DataFrame | None = None
    allow_no_zeros: bool = False
    other_surveys: Mapping[str, CountSurvey] = field(default_factory=dict)
    covariates: Mapping[str, Covariate] = field(default_factory=dict)

    def get_surveys(self) -> dict[str, pd.DataFrame]:
        """Each table of counts that is given, by survey."""
        optional = {name: getattr(self, name) for name in _SURVEY_FIELDS}
        given = {name: rows for name, rows in optional.items() if rows is not None}
        return {"bbs": self.bbs, **given, **{n: s.rows for n, s in self.other_surveys.items()}}

    def replace_surveys(self, tables: Mapping[str, pd.DataFrame]) -> SurveyData:
        named: dict[str, Any] = {name: tables.get(name) for name in _SURVEY_FIELDS}
        others = {
            n: replace(s, rows=tables[n]) for n, s in self.other_surveys.items() if n in tables
        }
        return replace(self, **named, other_surveys=others)
