"""Builds a step's table, unless the stored table has the expected fingerprint."""

import json
import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

import duckdb
from filelock import FileLock

from birdint_models.engine.checks import enforce_checks
from birdint_models.engine.manifests import (
    Manifest,
    compute_fingerprint,
    read_current_species_manifests,
    read_manifest,
)
from birdint_models.engine.queries import OFFLINE_CONFIG, escape_glob, open_shared_database
from birdint_models.engine.step import BuildContext, PartitionContext, Step, sort_topologically
from birdint_models.errors import InputError
from birdint_models.io.checksums import stamp_file
from birdint_models.io.files import (
    create_scratch_directory,
    make_private_directory,
    write_atomically,
)

ConnectionFactory = Callable[[dict[str, Any]], AbstractContextManager[duckdb.DuckDBPyConnection]]
LOG = logging.getLogger("birdint")


def materialize_step(
    step: Step,
    partition: PartitionContext,
    connect: ConnectionFactory = lambda config: duckdb.connect(config=config),
    log: logging.Logger = LOG,
    force: bool = False,
) -> Manifest:
    """Build the table of `step` from its stored dependencies, unless it is up to date."""
    make_private_directory(partition.work_directory)
    partition.get_directory(step).mkdir(parents=True, exist_ok=True)
    with (
        FileLock(partition.get_path(step, ".lock")),
        create_scratch_directory(partition.get_path(step, ".scratch")) as spill_directory,
    ):
        for orphaned_file in partition.get_directory(step).glob(f".partial-*-{step.name}.*"):
            orphaned_file.unlink()
        expected_fingerprint = compute_fingerprint(step, partition)
        stored_manifest = read_manifest(step, partition)
        if (
            stored_manifest
            and stored_manifest.fingerprint == expected_fingerprint
            and not (stored_manifest.wants_retry or force)
        ):
            return stored_manifest
        config = OFFLINE_CONFIG | partition.settings.duckdb.model_dump(exclude_none=True)
        with (
            connect(config | {"temp_directory": str(spill_directory)})
            if step.applies(partition)
            else open_shared_database().cursor() as connection,
            write_atomically(partition.get_path(step)) as table_path,
        ):
            manifest = _build_table(
                BuildContext(step, partition, connection, table_path, expected_fingerprint, log)
            )
            # Delete first, so that a crash cannot pair the old manifest with the new table.
            partition.get_path(step, ".json").unlink(missing_ok=True)
        with write_atomically(partition.get_path(step, ".json")) as manifest_path:
            manifest_path.write_text(json.dumps(asdict(manifest)))
        return manifest


def _build_table(build: BuildContext) -> Manifest:
    step, partition, connection = build.step, build.partition, build.connection
    connection.execute("set enable_progress_bar = false")
    if step.applies(partition):
        for dependency in step.dependencies:
            _register_dependency(build, dependency)
        step.build(build)
    else:
        build.write_empty()
    if compute_fingerprint(step, partition) != build.fingerprint:
        raise InputError(
            f"The inputs of {step.name} changed while it was being built. "
            "Wait for any download or concurrent run to finish, then run again."
        )
    output_table = connection.read_parquet(escape_glob(build.target)).set_alias("written")
    enforce_checks(step, output_table)
    [(row_count, row_hash_sum, wants_retry)] = output_table.aggregate(
        f"count(*), sum(hash(written)), bool_or({step.retry_if})"
    ).fetchall()
    build.target.chmod(0o600)
    stamps = {".parquet": stamp_file(build.target)}
    if row_count and partition.get_path(step, ".nc").exists():
        stamps[".nc"] = stamp_file(partition.get_path(step, ".nc"))
    return Manifest(
        fingerprint=build.fingerprint,
        version=f"{row_count}-{row_hash_sum or 0:x}",
        row_count=row_count,
        audit_rows=build.audit_rows,
        wants_retry=bool(wants_retry),
        stamps=stamps,
    )


def _register_dependency(build: BuildContext, dependency: Step) -> None:
    partition, connection = build.partition, build.connection
    if build.step.per_species or not dependency.per_species:
        connection.read_parquet(escape_glob(partition.get_path(dependency))).create_view(
            dependency.name
        )
        return
    column_types = {"species": "varchar"} | {
        column.name: column.type for column in dependency.columns
    }
    column_definitions = ", ".join(
        f'"{name}" {column_type}' for name, column_type in column_types.items()
    )
    connection.execute(f"create temp table {dependency.name} ({column_definitions})")
    for species in read_current_species_manifests(dependency, partition):
        connection.execute(
            f"insert into {dependency.name} by name select ? as species, "
            "columns(lambda c: c != 'species') from read_parquet(?, hive_partitioning = false)",
            [species.name, escape_glob(partition.select_species(species).get_path(dependency))],
        )


def materialize_with_dependencies(steps: Iterable[Step], partition: PartitionContext) -> None:
    """Materialize `steps` and their transitive dependencies without Dagster."""
    for step in sort_topologically(steps):
        if partition.contains_table(step):
            materialize_step(step, partition)
        else:
            for species in partition.study_species:
                materialize_step(step, partition.select_species(species))
