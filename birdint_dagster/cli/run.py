"""`birdint run`: plans the pending stages, executes them in Dagster and prints a summary."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from birdint_dagster.runtime.study import Study
from birdint_models.engine.step import PartitionContext
from birdint_models.errors import InputError, RunStoppedError
from birdint_models.planner import Stage, plan_stages
from birdint_models.preflight import check_inputs
from birdint_models.publishing.output_directory import DATABASE_FILE, read_publication
from birdint_models.publishing.snapshot import FitStatus
from birdint_models.sources.bbs.species_list import SpeciesList

if TYPE_CHECKING:
    from birdint_dagster.cli.launcher import Launcher


class StageExecutor:
    """Imports Dagster and validates the inputs lazily, only if a stage is pending."""

    def __init__(self, study: Study, exit_stack: ExitStack) -> None:
        self.study, self.exit_stack = study, exit_stack
        self.failed_species: set[str] = set()

    @cached_property
    def launcher(self) -> Launcher:
        for summary_line in check_inputs(self.study.settings):
            print(summary_line, file=sys.stderr)
        from birdint_dagster.cli.launcher import Launcher

        return self.exit_stack.enter_context(closing(Launcher(self.study)))

    def execute_stage(self, stage: Stage) -> None:
        tasks = [
            (species, [step.name for step in steps])
            for species, steps in stage.tasks.items()
            if species not in self.failed_species
        ]
        for species, cause, message in self.launcher.execute_tasks(stage.kind, tasks):
            if cause == "input" and stage.kind != "models":
                raise InputError(message)
            if cause == "disk" or species is None:
                raise RunStoppedError(message)
            print(f"{species}: {message}", file=sys.stderr)
            self.failed_species.add(species)


def run_pipeline(
    config_path: Path, species: Sequence[str] = (), data_only: bool = False, force: bool = False
) -> int:
    if force and data_only:
        raise InputError("--force and --data-only are mutually exclusive.")
    study = Study(config_path.absolute(), force_fits=force)
    settings, selected_names = study.settings, _select_species(study, species) if species else None
    study.claim_output_directory()
    with _acquire_run_lock(PartitionContext(settings).work_directory), ExitStack() as stack:
        executor = StageExecutor(study, stack)
        for stage in plan_stages(settings, selected_names, data_only, force):
            executor.execute_stage(stage)
        if not (selected_names or data_only):
            next(plan_stages(settings), None)  # records that nothing is pending, if so
        for name in selected_names or ():
            study.get_partition(name)  # raises if it was not selected for "all"
        publication = read_publication(settings.output.dir)
    assert publication
    _print_summary(publication.statuses, settings.output.dir)
    if executor.failed_species:
        return 1
    statuses = (
        status.status
        for status in publication.statuses
        if not data_only and (selected_names is None or status.species in selected_names)
    )
    return 0 if all(status == "converged" for status in statuses) else 3


def _select_species(study: Study, names: Sequence[str]) -> list[str]:
    species_list = SpeciesList(study.settings.data.bbs)
    selected_names = [species_list.find_species(name).name for name in names]
    if not study.settings.study.has_all_species:
        for name in selected_names:
            study.get_partition(name)  # raises before any work
    return selected_names


@contextmanager
def _acquire_run_lock(work_directory: Path) -> Iterator[None]:
    lock = FileLock(work_directory / "run.lock")
    try:
        acquired_lock = lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for the other run in {work_directory.parent} to end", file=sys.stderr)
        acquired_lock = lock.acquire()
    with acquired_lock:
        yield


def _print_summary(statuses: list[FitStatus], output_directory: Path) -> None:
    name_width = max((len(status.species) for status in statuses), default=0)
    for species, model, status, message in statuses:
        detail = f": {message}" if message and status != "converged" else ""
        print(f"{species:{name_width}}  {model:5}  {status}{detail}")
    print(f"Tables: {output_directory / DATABASE_FILE}")
    print(f"Report: {output_directory / 'report' / 'index.html'}")
