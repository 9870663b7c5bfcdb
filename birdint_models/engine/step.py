"""The declaration of a pipeline step, and the contexts in which its table is built."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import duckdb

from birdint_models.engine.code_versions import compute_code_version
from birdint_models.engine.queries import execute_statement, read_sql
from birdint_models.settings import Settings
from birdint_models.species import Species

if TYPE_CHECKING:
    import pandas as pd

SURVEY_ID_COLUMNS = {"observer_id", "checklist_id", "copy_id"}


class Column(NamedTuple):
    name: str
    type: str  # DuckDB type name
    description: str
    constraint: str | None = None  # SQL predicate that every row must satisfy


SPECIES = Column("species", "varchar", "English name, as the BBS species list spells it")


class AuditRow(NamedTuple):
    source: str
    species: str | None
    step: str
    rows_in: int
    rows_out: int


@dataclass(frozen=True)
class PartitionContext:
    """The partition that a step is built for: one species, or the whole study."""

    settings: Settings
    optional_species: Species | None = None
    study_species: tuple[Species, ...] = ()  # read by across-species steps

    def select_species(self, species: Species) -> PartitionContext:
        return PartitionContext(self.settings, species)

    def contains_table(self, step: Step) -> bool:
        """Return False for a per-species `step` if this partition has no species."""
        return not step.per_species or self.optional_species is not None

    @property
    def species(self) -> Species:
        assert self.optional_species is not None, "the study-wide partition has no species"
        return self.optional_species

    @property
    def work_directory(self) -> Path:
        return self.settings.output.dir / "work"

    def get_directory(self, step: Step) -> Path:
        return self.work_directory / (
            f"species/{self.species.slug}" if step.per_species else "shared"
        )

    def get_path(self, step: Step, suffix: str = ".parquet") -> Path:
        return self.get_directory(step) / f"{step.name}{suffix}"


@dataclass(frozen=True)
class Input:
    """Raw files or settings that tables depend on."""

    name: str
    description: str
    read: Callable[[PartitionContext], Mapping[str, object]]  # values that SQL can bind as `$name`
    per_species: bool = False
    is_file: bool = False


@dataclass(frozen=True)
class Step:
    """A pipeline step. By default its table is the result of `<name>.sql`.

    The query reads the tables in `dependencies` by name. A step with `per_species=False` and a
    per-species dependency runs across species: it reads the rows of every up-to-date species, with
    a `species` column.
    """

    name: str
    group: str
    description: str  # starts with the table's grain: "One row per ..."
    columns: tuple[Column, ...]
    key: tuple[str, ...]  # unique key and sort order; empty for a large unordered table
    dependencies: tuple[Step, ...] = ()
    per_species: bool = False
    is_published: bool = False
    may_be_empty: bool = False
    is_private: bool = False  # has survey coordinates but none of `SURVEY_ID_COLUMNS`
    inputs: tuple[Input, ...] = ()  # everything besides `dependencies` that the rows depend on
    # If it returns False, as for an unconfigured source, the table is written empty.
    applies: Callable[[PartitionContext], bool] = lambda partition: True
    build: Callable[[BuildContext], None] = lambda build: build.write_sql()
    # SQL predicate. If any row satisfies it, the table is usable but the next run rebuilds it.
    retry_if: str = "false"

    def __post_init__(self) -> None:
        if self.per_species and any(
            dependency.is_across_species for dependency in self.dependencies
        ):
            raise ValueError(
                f"{self.name} has per_species=True, but `dependencies` has an across-species step."
            )
        # Declarations assembled from several surveys can contain duplicates.
        for field_name in ("dependencies", "inputs"):
            items_by_name = {item.name: item for item in getattr(self, field_name)}
            object.__setattr__(self, field_name, tuple(items_by_name.values()))

    @cached_property
    def is_across_species(self) -> bool:
        return not self.per_species and any(
            dependency.per_species or dependency.is_across_species
            for dependency in self.dependencies
        )

    def read_parameters(self, partition: PartitionContext) -> dict[str, object]:
        parameters: dict[str, object] = (
            {"species": partition.species.name} if self.per_species else {}
        )
        for step_input in self.inputs:
            parameters |= step_input.read(partition)
        return parameters

    @property
    def code_version(self) -> str:
        return compute_code_version(self.build, self.name)

    @property
    def has_survey_rows(self) -> bool:
        """Survey rows are excluded from logs, the Dagster event log and exports."""
        return self.is_private or any(column.name in SURVEY_ID_COLUMNS for column in self.columns)


def sort_topologically(steps: Iterable[Step]) -> list[Step]:
    """Return `steps` and their transitive dependencies, dependencies first."""
    steps_by_name: dict[str, Step] = {}
    queue = list(steps)
    for step in queue:
        if step.name not in steps_by_name:
            steps_by_name[step.name] = step
            queue += step.dependencies
    graph = {
        name: [dependency.name for dependency in step.dependencies]
        for name, step in steps_by_name.items()
    }
    return [steps_by_name[name] for name in TopologicalSorter(graph).static_order()]


@dataclass
class BuildContext:
    """The argument of `Step.build`, which must write its table exactly once, to `target`."""

    step: Step
    partition: PartitionContext
    connection: duckdb.DuckDBPyConnection  # in-memory, with a view of each dependency
    target: Path
    fingerprint: str  # as returned by `compute_fingerprint`
    log: logging.Logger
    audit_rows: list[AuditRow] = field(default_factory=list)

    @property
    def scratch_directory(self) -> Path:
        """A temporary directory, removed after the build or, following a crash, by the next."""
        return self.partition.get_path(self.step, ".scratch")

    def execute_statement(self, statement: str, **values: object) -> duckdb.DuckDBPyConnection:
        return execute_statement(
            self.connection, statement, {**self.step.read_parameters(self.partition), **values}
        )

    def execute_query(self, name: str, **values: object) -> duckdb.DuckDBPyConnection:
        """Run `<name>.sql`."""
        return self.execute_statement(read_sql(name), **values)

    def create_temp_table(self, name: str, **values: object) -> None:
        """Store the result of `<name>.sql` in a temporary table called `name`."""
        self.execute_statement(f"create or replace temp table {name} as {read_sql(name)}", **values)

    def create_union(self, name: str, selects: Iterable[str]) -> None:
        """Create view `name` as the union by name of `selects`."""
        subqueries = " union all by name ".join(f"({select}\n)" for select in selects)
        self.connection.execute(f"create temp view {name} as {subqueries}")

    def read_table(self, step: Step) -> pd.DataFrame:
        return self.connection.table(step.name).df()

    def record_filter(self, source: str, filter_name: str, rows_in: int, rows_out: int) -> None:
        species = self.partition.species.name if self.step.per_species else None
        self.audit_rows.append(AuditRow(source, species, filter_name, int(rows_in), int(rows_out)))

    def write_sql(self, name: str | None = None, **values: object) -> None:
        self._write_parquet(read_sql(name or self.step.name), values)

    def write_frame(self, frame: pd.DataFrame) -> None:
        self.connection.register("result_frame", frame)
        self._write_parquet("from result_frame", {})

    def write_empty(self) -> None:
        nulls = ", ".join(f'null as "{column.name}"' for column in self.step.columns)
        self._write_parquet(f"select {nulls} limit 0", {})

    def _write_parquet(self, query: str, parameters: Mapping[str, object]) -> None:
        columns = ", ".join(f'"{c.name}"::{c.type} as "{c.name}"' for c in self.step.columns)
        key_columns = ", ".join(f'"{name}"' for name in self.step.key)
        sorted_query = f"select {columns} from ({query}\n)" + (
            f" order by {key_columns}" if key_columns else ""
        )
        self.execute_statement(
            f"copy ({sorted_query}) to $target (format parquet)",
            target=str(self.target),
            **parameters,
        )
