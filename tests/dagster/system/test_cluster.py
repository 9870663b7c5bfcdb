import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from tests.dagster.projects import SPECIES_NAMES, Project
from tests.dagster.system.services import run_service, wait_until

pytestmark = pytest.mark.system
TRENDS_QUERY = "from regional_trends order by all"


@pytest.fixture
def shared_directory():
    """Under root, Postgres runs as another user, who cannot access pytest's `tmp_path`."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def test_cluster_matches_local_run_after_worker_sigkill(shared_directory, monkeypatch):
    pytest.importorskip("dagster_celery")
    if not shutil.which("redis-server"):
        pytest.skip("needs Redis and Postgres")
    monkeypatch.setenv("BIRDINT_QUIET_SECONDS", "0")
    project = Project.simulate(shared_directory / "cluster")
    logs = [project.directory / f".dagster-cluster/worker{number}.log" for number in (1, 2)]

    def count_fit_lines(log):
        return log.read_text().count("Fitting the")

    with run_service("cluster", project.directory) as cluster:
        cluster.start_sensor("inputs_changed")
        first_runs = cluster.wait_for_publication(0)
        initial_counts = {log: count_fit_lines(log) for log in logs}
        assert all(initial_counts.values())

        project.configure(seed=2)
        active_logs = wait_until(
            lambda: [log for log in logs if count_fit_lines(log) > initial_counts[log]]
        )
        pid = re.search(rf"{active_logs[0].stem} is process (\d+)", cluster.log_path.read_text())[1]
        os.killpg(int(pid), signal.SIGKILL)
        second_runs = cluster.wait_for_publication(len(first_runs))

    run_statuses = [status for job, _, status in second_runs if job == "analyse_species"]
    assert sorted(run_statuses) == ["FAILURE", "SUCCESS", "SUCCESS"]
    local_project = Project.simulate(shared_directory / "local").configure(seed=2)
    local_project.run()
    assert project.query_species("regional_trends") == set(SPECIES_NAMES)
    assert project.query_rows(TRENDS_QUERY) == local_project.query_rows(TRENDS_QUERY)
