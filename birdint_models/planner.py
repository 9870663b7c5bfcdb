"""Plans the pending stages for the command line, the sensors and the schedule."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from birdint_models.engine.manifests import Manifests, list_pending_steps, read_current_manifests
from birdint_models.engine.step import PartitionContext, Step
from birdint_models.pipeline import (
    ANALYSIS_STEPS,
    DATA_STEPS,
    SAMPLING_STEPS,
    SHARED_STEPS,
    list_with_dependents,
)
from birdint_models.publishing.freshness import (
    compute_study_state,
    is_known_up_to_date,
    record_up_to_date,
)
from birdint_models.publishing.publish import is_published
from birdint_models.publishing.snapshot import list_species_partitions, take_snapshot
from birdint_models.settings import Settings


class Stage(NamedTuple):
    kind: Literal["shared", "data", "models", "publishing"]
    tasks: dict[str | None, list[Step]]  # keyed by species; tasks can run in parallel


def plan_stages(
    settings: Settings,
    selected_names: Collection[str] | None = None,
    data_only: bool = False,
    force: bool = False,
) -> Iterator[Stage]:
    """Yield the stages with pending work, each planned lazily from the stored tables.

    Only the species in `selected_names` are fitted; the default is the whole study.
    """
    state = compute_study_state(settings)
    if is_known_up_to_date(settings, state) and not force:
        return
    has_pending_work = False
    for stage in _generate_stages(settings, selected_names, data_only, force):
        has_pending_work = True
        yield stage
    if not (has_pending_work or data_only) and selected_names is None:
        record_up_to_date(settings, state)


def _generate_stages(
    settings: Settings, selected_names: Collection[str] | None, data_only: bool, force: bool
) -> Iterator[Stage]:
    if shared_steps := list_pending_steps(SHARED_STEPS, PartitionContext(settings)):
        yield Stage("shared", {None: shared_steps})

    shared = read_current_manifests(SHARED_STEPS, PartitionContext(settings))

    def is_selected(partition: PartitionContext) -> bool:
        return selected_names is None or partition.species.name in selected_names

    # Previously built species are updated too, so that their fits remain up to date.
    active_partitions = [
        partition
        for partition in list_species_partitions(settings)  # the shared stage can change these
        if is_selected(partition) or partition.get_directory(SAMPLING_STEPS[0]).exists()
    ]
    # Data steps precede all fits, so that invalid input fails before sampling starts. With "all",
    # one species' input stops no other.
    if tasks := _collect_tasks(
        (partition, list_pending_steps(DATA_STEPS, partition, shared))
        for partition in ([] if settings.study.has_all_species else active_partitions)
    ):
        yield Stage("data", tasks)
    if tasks := _collect_tasks(
        (
            partition,
            _list_model_steps(partition, shared, is_selected(partition) and not data_only, force),
        )
        for partition in active_partitions
    ):
        yield Stage("models", tasks)
    if not is_published(take_snapshot(settings)):
        yield Stage("publishing", {None: []})


def _collect_tasks(
    partition_steps: Iterable[tuple[PartitionContext, list[Step]]],
) -> dict[str | None, list[Step]]:
    return {partition.species.name: steps for partition, steps in partition_steps if steps}


def _list_model_steps(
    partition: PartitionContext, shared: Manifests, allow_sampling: bool, force: bool
) -> list[Step]:
    if allow_sampling:
        pending_names = {
            step.name for step in list_pending_steps(ANALYSIS_STEPS, partition, shared)
        }
        pending_names |= list_with_dependents(SAMPLING_STEPS if force else ())
        return [step for step in ANALYSIS_STEPS if step.name in pending_names]
    current_manifests = read_current_manifests(ANALYSIS_STEPS, partition, shared)
    blocked_names = list_with_dependents(
        step
        for step in SAMPLING_STEPS
        if step.name not in current_manifests and step.applies(partition)
    )
    return [
        step
        for step in ANALYSIS_STEPS
        if step.name not in current_manifests and step.name not in blocked_names
    ]
