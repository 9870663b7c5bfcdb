"""A point-in-time view of the stored tables that are up to date, and so can be published."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import duckdb

from birdint_models.engine.code_versions import hash_package_files
from birdint_models.engine.manifests import (
    Manifest,
    Manifests,
    compute_digest,
    read_current_manifests,
)
from birdint_models.engine.queries import escape_glob
from birdint_models.engine.step import PartitionContext, Step
from birdint_models.pipeline import (
    ACROSS_SPECIES_STEPS,
    ANALYSIS_STEPS,
    FITS,
    SHARED_STEPS,
    list_with_dependents,
)
from birdint_models.ranges.species_selection import list_study_species
from birdint_models.results.steps.fits import STATUSES_WITH_DRAWS
from birdint_models.settings import Settings
from birdint_models.species import make_slug

FIT_DEPENDENT_TABLES = list_with_dependents(FITS.values())
STUDY_STEPS = [*SHARED_STEPS, *ACROSS_SPECIES_STEPS]  # each has one table for the whole study
NOT_RUN = "not run"
REPORT_SOURCE_PATTERNS = ("report/*.py", "report/templates/*")


class StoredTable(NamedTuple):
    step: Step
    partition: PartitionContext
    manifest: Manifest


class FitStatus(NamedTuple):
    species: str
    model: str
    status: str
    message: str | None


@dataclass(frozen=True)
class Snapshot:
    settings: Settings
    tables: list[StoredTable]
    statuses: list[FitStatus]
    posteriors: dict[str, Path]  # keyed by published file name
    # Keyed by species: the tables to copy from the previous database, and their settings.
    stale_tables: dict[str, list[str]] = field(default_factory=dict)
    stale_settings: dict[str, str] = field(default_factory=dict)

    def list_missing_tables(self, steps: Iterable[Step]) -> list[str]:
        table_names = {table.step.name for table in self.tables}
        return [step.name for step in steps if step.name not in table_names]

    @property
    def fingerprint(self) -> str:
        code_version = (
            version("birdint"),
            hash_package_files("publishing/*.py", *REPORT_SOURCE_PATTERNS),
        )
        tables = [(manifest.fingerprint, manifest.version) for *_, manifest in self.tables]
        return compute_digest([code_version, self.settings.model_dump(), tables, self.statuses])


def get_posterior_name(species: str, model: str) -> str:
    return f"{make_slug(species)}-{model}.nc"


def list_species_partitions(settings: Settings) -> list[PartitionContext]:
    return [PartitionContext(settings, species) for species in list_study_species(settings)]


def create_study_partition(settings: Settings) -> PartitionContext:
    return PartitionContext(settings, study_species=tuple(list_study_species(settings)))


def take_snapshot(settings: Settings) -> Snapshot:
    study_partition = create_study_partition(settings)
    snapshot = Snapshot(settings, _list_current_tables(STUDY_STEPS, study_partition), [], {})
    shared = {table.step.name: table.manifest for table in snapshot.tables}
    with duckdb.connect() as connection:
        for partition in map(study_partition.select_species, study_partition.study_species):
            tables = [
                table
                for table in _list_current_tables(ANALYSIS_STEPS, partition, shared)
                if table.step.per_species
            ]
            has_results = {table.step.name for table in tables} >= FIT_DEPENDENT_TABLES
            # Include a species' fit-dependent tables all or none: a subset would look complete.
            snapshot.tables.extend(
                table
                for table in tables
                if has_results or table.step.name not in FIT_DEPENDENT_TABLES
            )
            for model, fit_step in FITS.items():
                if not fit_step.applies(partition):
                    continue
                status, message = (
                    NOT_RUN,
                    "It has no results from the present inputs. Run `birdint run`.",
                )
                if has_results:
                    fit_table = connection.read_parquet(escape_glob(partition.get_path(fit_step)))
                    [(status, message)] = fit_table.select("status, message").fetchall()
                snapshot.statuses.append(FitStatus(partition.species.name, model, status, message))
                if status in STATUSES_WITH_DRAWS:
                    name = get_posterior_name(partition.species.name, model)
                    snapshot.posteriors[name] = partition.get_path(fit_step, ".nc")
    return snapshot


def _list_current_tables(
    steps: list[Step], partition: PartitionContext, shared: Manifests | None = None
) -> list[StoredTable]:
    manifests = read_current_manifests(steps, partition, shared)
    return [
        StoredTable(step, partition, manifests[step.name])
        for step in steps
        if step.name in manifests
    ]
