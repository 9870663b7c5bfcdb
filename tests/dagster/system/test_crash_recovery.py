"""`birdint run` recovers from SIGKILL at successive steps."""

import subprocess

import pytest

from tests.dagster.projects import Project
from tests.dagster.system.services import BIRDINT_EXECUTABLE

pytestmark = pytest.mark.system
TRENDS_QUERY = "from regional_trends order by all"


def run_and_kill_at(project, log_substring):
    """Kill the run at the first stderr line containing `log_substring`, and return its stderr."""
    lines = []
    command = [BIRDINT_EXECUTABLE, "run", "--config", project.config_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            lines.append(line)
            if log_substring and log_substring in line:
                process.kill()
                break
    assert process.returncode == (-9 if log_substring else 3), lines
    return "".join(lines)


def test_sigkill_preserves_published_results_and_completed_fits(tmp_path):
    project = Project.simulate(tmp_path / "killed").configure(["Northern Bobwhite"])
    project.run()
    original_files = project.read_published_files()
    project.configure(["Northern Bobwhite"], seed=2).rewrite_raw_file()
    for log_substring in ("bbs_count_rows", "Warm-up 2", "cell_estimates"):
        run_and_kill_at(project, log_substring)
        assert project.read_published_files() == original_files
    assert "Fitting" not in run_and_kill_at(project, None)

    reference_project = Project.simulate(tmp_path / "reference").configure(
        ["Northern Bobwhite"], seed=2
    )
    reference_project.run()
    assert project.query_rows(TRENDS_QUERY) == reference_project.query_rows(TRENDS_QUERY)
    assert not list(project.output_directory.rglob(".partial-*"))
