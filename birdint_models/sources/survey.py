"""The declaration of a survey: all that the rest of the pipeline knows about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from birdint_models.engine.queries import read_sql
from birdint_models.engine.step import Input, PartitionContext, Step
from birdint_models.settings import Settings

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

type ColumnFunction = Callable[[pd.DataFrame], ArrayLike]


@dataclass(frozen=True)
class SurveyProtocol:
    """How the model reads a survey's table."""

    columns: tuple[str, ...]  # required, besides year, cell_id and count
    group_columns: tuple[str, ...]  # each combination of values gets a random effect
    covariates: Mapping[str, ColumnFunction]  # by the name of the coefficient
    compute_area_km2: ColumnFunction | None  # that a row's count covers; None if unknown
    site_column: str | None = "route_id"  # one of `group_columns`, which the groups are nested in
    effort_column: str | None = None  # the rate is proportional to it
    prior_sds: Mapping[str, float] = field(default_factory=dict)  # of coefficients; else vague
    has_cell_term: bool = False  # its sites need not represent their cells
    # Observers choose where and when to count, so the survey gets year and cell terms of its own.
    is_opportunistic: bool = False
    has_public_positions: bool = False  # which a posterior may then store
    has_long_routes: bool = False  # which start at those positions, away from their cells' centres


@dataclass(frozen=True)
class SurveySource:
    name: str  # the prefix of its parameters, and its value in `source` columns
    full_name: str
    list_credits: Callable[[Settings], dict[str, str]]  # by the name of a survey
    protocol: SurveyProtocol | None  # None if it depends on the settings and the rows
    list_paths: Callable[[Settings], list[Path]]  # none if the settings leave the survey out
    check_inputs: Callable[[Settings], list[str]]  # takes seconds, and says what it found
    steps: tuple[Step, ...]  # its published tables, from before any range is known
    visits: Step  # one row per visit in the study: `latitude`, `longitude` and `cell_id`
    counts: Step  # with those columns, `year` and a species' `count`
    counts_description: str  # of the table `<name>_counts`
    # If `counts` lacks the zeros or the positions: SQL that supplies them from `visits`.
    occurrence_sql: str | None = None
    applies: Callable[[PartitionContext], bool] = lambda partition: True  # to a species
    inputs: tuple[Input, ...] = ()  # that `applies` reads
    terms_of_use: str | None = None

    def select_occurrences(self) -> str:
        query = read_sql(self.occurrence_sql) if self.occurrence_sql else f"from {self.counts.name}"
        return self.select_with_source(query)

    def select_with_source(self, query: str) -> str:
        """Add `source` to a query of its rows, unless they hold several surveys and so have it."""
        has_source = any(column.name == "source" for column in self.counts.columns)
        return query if has_source else f"select '{self.name}' as source, * from ({query}\n)"
