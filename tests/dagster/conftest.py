import shutil
from dataclasses import dataclass, field

import pytest

from birdint_dagster.cli import launcher
from birdint_models.model import fitting
from birdint_models.settings import PAPER_MODEL
from tests.dagster.projects import Project


@dataclass
class StubSampler:
    """Calls `real_fit` once, then returns copies: these tests check which fits are run."""

    real_fit: object
    posterior: object = None
    call_count: int = 0
    outcomes: list = field(default_factory=list)  # queued results; then "converged"

    def __call__(self, data, model, model_settings, sampler, **options):
        self.call_count += 1
        outcome = self.outcomes.pop(0) if self.outcomes else "converged"
        if isinstance(outcome, BaseException):
            raise outcome
        if self.posterior is None:
            self.posterior = self.real_fit(
                data, model, PAPER_MODEL, sampler, **options
            )  # the quickest
        posterior = self.posterior.copy(deep=True)
        converged = outcome == "converged"
        posterior.attrs["model"] = model
        posterior.attrs |= {"converged": int(converged), "problems": "" if converged else outcome}
        return posterior


def patch_sampler(patch, sampler):
    patch.setattr(fitting, "fit", sampler)
    # Run in-process, because a spawned worker would not inherit the patch.
    patch.setattr(launcher, "count_concurrent_fits", lambda settings: 1)


@pytest.fixture(scope="session")
def initial_run(tmp_path_factory):
    project = Project.simulate(tmp_path_factory.mktemp("analysed"))
    sampler = StubSampler(fitting.fit)
    with pytest.MonkeyPatch.context() as patch:
        patch_sampler(patch, sampler)
        assert project.run() == 0
    return project, sampler


@pytest.fixture
def sampler(initial_run, monkeypatch):
    sampler = StubSampler(None, initial_run[1].posterior)
    patch_sampler(monkeypatch, sampler)
    return sampler


@pytest.fixture
def project(initial_run, sampler, tmp_path):
    """A published project, copied to a path with a quote, a space and a non-ASCII letter."""
    return Project(shutil.copytree(initial_run[0].directory, tmp_path / "Ann's études"))
