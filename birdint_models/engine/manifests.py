"""Records each stored table's fingerprint, and determines whether the table is up to date."""

import hashlib
import json
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from birdint_models.engine.step import (
    AuditRow,
    PartitionContext,
    Step,
    sort_topologically,
)
from birdint_models.io.checksums import FileStamp, is_intact
from birdint_models.species import Species

FORMAT_VERSION = 1  # applies to both stored and published tables


@dataclass(frozen=True)
class Manifest:
    fingerprint: str  # hash of the code, columns, parameters and dependency versions
    version: str  # order-independent hash of the rows
    row_count: int
    audit_rows: list[AuditRow]
    wants_retry: bool  # a row satisfies `Step.retry_if`
    stamps: dict[str, FileStamp]  # for the table and any posterior, keyed by file suffix


type Manifests = Mapping[str, Manifest]  # by step name

_MANIFEST_ADAPTER = TypeAdapter(Manifest)


def compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def read_manifest(step: Step, partition: PartitionContext) -> Manifest | None:
    """Return None if the manifest is missing or invalid, or a file fails its stamp check."""
    try:
        manifest = _MANIFEST_ADAPTER.validate_json(partition.get_path(step, ".json").read_bytes())
    except FileNotFoundError, ValueError:
        return None
    is_complete = ".parquet" in manifest.stamps and all(
        is_intact(partition.get_path(step, suffix), stamp)
        for suffix, stamp in manifest.stamps.items()
    )
    return manifest if is_complete else None


def compute_fingerprint(
    step: Step, partition: PartitionContext, known: Manifests | None = None
) -> str:
    """`known` saves reading those manifests again."""
    columns = [column[:2] for column in step.columns]
    components: list[object] = [
        FORMAT_VERSION,
        step.code_version,
        columns,
        step.read_parameters(partition),
    ]
    if step.applies(partition):
        components.append(
            [
                _read_data_version(dependency, partition, known or {})
                for dependency in step.dependencies
            ]
        )
    return compute_digest(components)


def _read_data_version(dependency: Step, partition: PartitionContext, known: Manifests) -> object:
    if partition.contains_table(dependency):
        manifest = known.get(dependency.name) or read_manifest(dependency, partition)
        return manifest and manifest.version
    manifests = read_current_species_manifests(dependency, partition)
    return {species.name: manifest.version for species, manifest in manifests.items()}


def read_current_species_manifests(
    step: Step, partition: PartitionContext
) -> dict[Species, Manifest]:
    """Return the manifest of `step` for each study species whose table is up to date."""
    manifests, shared = {}, read_current_manifests([step], PartitionContext(partition.settings))
    for species in partition.study_species:
        current_manifests = read_current_manifests(
            [step], partition.select_species(species), shared
        )
        if step.name in current_manifests:
            manifests[species] = current_manifests[step.name]
    return manifests


def read_current_manifests(
    steps: Iterable[Step], partition: PartitionContext, shared: Manifests | None = None
) -> dict[str, Manifest]:
    """Return the up-to-date manifests of `steps` and their dependencies, keyed by step name.

    `shared` has study-wide ones that are known to be up to date, which are not checked again.
    """
    current_manifests = dict(shared or {})
    for step in filter(partition.contains_table, sort_topologically(steps)):
        if step.name in current_manifests:
            continue
        manifest = read_manifest(step, partition)
        if (
            manifest
            and not list_stale_dependencies(step, partition, current_manifests)
            and manifest.fingerprint == compute_fingerprint(step, partition, current_manifests)
        ):
            current_manifests[step.name] = manifest
    return current_manifests


def list_stale_dependencies(
    step: Step, partition: PartitionContext, current_names: Container[str]
) -> list[str]:
    """An across-species step skips stale species, so per-species dependencies never block it."""
    dependencies = (
        filter(partition.contains_table, step.dependencies) if step.applies(partition) else ()
    )
    return [dependency.name for dependency in dependencies if dependency.name not in current_names]


def list_pending_steps(
    steps: Iterable[Step], partition: PartitionContext, shared: Manifests | None = None
) -> list[Step]:
    """Return those of `steps` and their dependencies that may need a build, in build order."""
    sorted_steps = list(filter(partition.contains_table, sort_topologically(steps)))
    current_manifests = read_current_manifests(sorted_steps, partition, shared)
    pending_steps: dict[str, Step] = {}
    for step in sorted_steps:
        if (
            step.name not in current_manifests
            or current_manifests[step.name].wants_retry
            or any(dependency.name in pending_steps for dependency in step.dependencies)
        ):
            pending_steps[step.name] = step
    return list(pending_steps.values())
