"""`birdint run` on a published project."""

import errno
import shutil
import subprocess
import sys

import dagster as dg
import duckdb
import pytest

from birdint_dagster.cli import launcher, main
from birdint_dagster.definitions import defs
from birdint_models.publishing import publish
from birdint_models.publishing.database import TABLES
from birdint_models.results.steps import fits
from tests.dagster.projects import SPECIES_NAMES

BOBWHITE, GOOSE = SPECIES_NAMES


def get_statuses(project):
    return dict(project.query_rows("select species, status from species_status"))


@pytest.fixture
def instance(project, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(project.directory / ".dagster"))
    monkeypatch.setenv("BIRDINT_CONFIG", str(project.config_path))
    with dg.DagsterInstance.get() as instance:
        yield instance


def test_run_publishes_every_table_in_compatible_storage_version(project):
    assert {name for (name,) in project.query_rows("show tables")} == {step.name for step in TABLES}
    assert project.query_species("regional_trends") == set(SPECIES_NAMES)
    assert dict(project.query_rows("from run_metadata"))["format_version"] == "1"
    [(tags,)] = project.query_rows("select tags from duckdb_databases() where path is not null")
    assert tags["storage_version"].startswith("v1.2.0")
    assert {path.name for path in (project.output_directory / "posteriors").iterdir()} == {
        "northern-bobwhite-bbs.nc",
        "canada-goose-bbs.nc",
    }


def test_up_to_date_run_does_not_import_dagster(initial_run):
    code = (
        "import sys; from birdint_dagster.cli import main; "
        "assert main(sys.argv[1:]) == 0; assert 'dagster' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", code, "run", "--config", initial_run[0].config_path], check=True
    )


def test_modified_files_with_same_rows_cause_no_refit(project, sampler, instance):
    project.rewrite_raw_file()
    assert project.run("--species", "canada goose") == 0
    assert sampler.call_count == 0
    assert project.query_species("regional_trends") == set(SPECIES_NAMES)
    assert [run.job_name for run in instance.get_runs()].count("prepare_shared") == 2


def test_prior_change_refits_without_rescan_and_marks_other_species_stale(project, sampler, capsys):
    project.configure(extra='[model]\nvariance_prior = "inverse_gamma"')
    assert project.run("--species", "2890") == 0
    assert sampler.call_count == 1
    stderr = capsys.readouterr().err
    assert "bbs_fit" in stderr
    assert "bbs_count_rows" not in stderr
    assert get_statuses(project) == {BOBWHITE: "converged", GOOSE: "stale"}
    assert project.query_species("cell_estimates where is_stale") == {GOOSE}
    assert project.query_species("bbs_counts") == set(SPECIES_NAMES)
    assert (project.output_directory / "posteriors/canada-goose-bbs.nc").exists()


def test_data_only_runs_no_fit_and_preserves_current_fits(project, sampler):
    project.configure([GOOSE], extra="[trends]\nperiods = [[2015, 2019]]")
    assert project.run("--data-only") == 0
    assert project.query_rows("select distinct start_year from regional_trends order by 1") == [
        (2010,),
        (2015,),
    ]
    assert project.query_species("bbs_counts") == {GOOSE}
    assert not list(project.output_directory.glob("[pr]*/northern-bobwhite*"))
    project.configure([GOOSE], seed=2)
    assert project.run("--data-only") == 0
    assert get_statuses(project) == {GOOSE: "stale"}
    assert sampler.call_count == 0


def test_failed_fit_is_isolated_and_retried(project, sampler):
    project.configure(seed=2)
    sampler.outcomes = [FloatingPointError("no starting point"), "R-hat is 1.3"]
    assert project.run() == 3
    assert get_statuses(project) == {BOBWHITE: "stale", GOOSE: "not converged"}
    assert project.query_species("species_status where message like '%no starting point%'") == {
        BOBWHITE
    }
    assert project.query_species("regional_trends where not converged") == {GOOSE}
    assert project.run() == 3
    assert sampler.call_count == 3
    assert get_statuses(project) == {BOBWHITE: "converged", GOOSE: "not converged"}


def test_summary_exception_withholds_only_that_species_results(project, monkeypatch):
    def summarise_or_fail(build, *arguments):
        assert build.partition.species.name != BOBWHITE
        return original_summarise_fits(build, *arguments)

    original_summarise_fits = fits.summarise_fits
    monkeypatch.setattr(fits, "summarise_fits", summarise_or_fail)
    for table in project.output_directory.glob("work/species/*/parameter_estimates.parquet"):
        table.unlink()
    assert project.run() == 1
    assert project.query_species("regional_trends where not is_stale") == {GOOSE}
    assert get_statuses(project)[BOBWHITE] == "stale"


def test_invalid_input_and_full_disk_preserve_published_files(
    project, sampler, monkeypatch, capsys
):
    expected_files = project.read_published_files()
    disk_full_error = OSError(errno.ENOSPC, "No space left on device")
    project.configure(["Northern Bobwite"])
    assert project.run() == 2
    assert "Northern Bobwhite" in capsys.readouterr().err
    project.configure([GOOSE])
    assert project.run("--species", BOBWHITE) == 2

    def write_partial_database(snapshot, target, previous):
        target.write_text("half")
        raise disk_full_error

    monkeypatch.setattr(publish, "write_database", write_partial_database)
    assert project.run() == 1
    project.configure(seed=2)
    sampler.outcomes = [disk_full_error]
    assert project.run() == 1
    stderr = capsys.readouterr().err
    assert stderr.count("The disk is full") == 2
    assert "Trace" not in stderr
    assert project.read_published_files() == expected_files


def test_open_connection_does_not_block_publishing(project):
    project.configure([GOOSE])
    with duckdb.connect(project.output_directory / "birdint.duckdb") as connection:
        connection.execute("delete from grid_cells")
        command = [sys.executable, "-m", "birdint_dagster", "run", "--config", project.config_path]
        with subprocess.Popen(command) as first, subprocess.Popen(command) as second:
            assert (first.wait(), second.wait()) == (0, 0)
        assert connection.sql("select count(*) from species_status").fetchall() == [(2,)]
    assert get_statuses(project) == {GOOSE: "converged"}
    assert project.query_rows("select count(*) from grid_cells") == [(6,)]


@pytest.mark.slow
def test_process_pool_produces_identical_rows(project, monkeypatch):
    expected_rows = project.query_rows("from bbs_counts")
    shutil.rmtree(project.output_directory / "work/species")
    monkeypatch.setattr(launcher, "count_concurrent_fits", lambda settings: 2)
    assert project.run("--data-only") == 0
    assert project.query_rows("from bbs_counts") == expected_rows


def test_export_and_check_read_the_same_settings(project, capsys):
    assert main(["check", "--config", str(project.config_path)]) == 0
    assert "Colinus virginianus" in capsys.readouterr().out
    assert main(["export", "--config", str(project.config_path), "--format", "csv"]) == 0
    assert (project.output_directory / "export/tables/regional_trends.csv").exists()


def test_asset_with_stale_dependency_fails(project, instance):
    project.configure(seed=2)
    result = defs.resolve_job_def("analyse_species").execute_in_process(
        instance=instance,
        partition_key=GOOSE,
        asset_selection=[dg.AssetKey("cell_estimates")],
        raise_on_error=False,
    )
    [failure] = result.get_step_failure_events()
    assert "out of date: bbs_fit" in failure.step_failure_data.error.message


def test_force_refits_only_selected_species(project, sampler):
    old_fit_ids = dict(project.query_rows("select species, fit_id from fit_diagnostics"))
    assert project.run("--force", "--species", GOOSE) == 0
    new_fit_ids = dict(project.query_rows("select species, fit_id from fit_diagnostics"))
    assert (
        sampler.call_count,
        [name for name in SPECIES_NAMES if old_fit_ids[name] != new_fit_ids[name]],
    ) == (1, [GOOSE])
    assert project.run("--force", "--data-only") == 2


ADD_STEP_SCRIPT = """
import sys
from birdint_models.engine.step import SPECIES, Column, Step
from birdint_models.results import steps

steps.STEPS += (
    Step(
        "trend_ranks",
        "results",
        "One row per species: its rank by range-wide trend.",
        (SPECIES, Column("trend_rank", "integer", "1 is the lowest")),
        key=("species",),
        dependencies=(steps.REGIONAL_TRENDS,),
        is_published=True,
    ),
)
from birdint_dagster.cli import main
from birdint_models.engine.queries import index_sql_files
from pathlib import Path

index_sql_files()["trend_ranks"] = Path("trend_ranks.sql")
sys.exit(main(["run"]) or main(["export", "--format", "csv"]))
"""


def test_new_across_species_step_is_published_and_exported(project):
    (project.directory / "trend_ranks.sql").write_text(
        "select species, row_number() over (order by trend_pct_per_year, species) as trend_rank "
        "from regional_trends where region_type = 'range'"
    )
    fit_ids = project.query_rows("select fit_id from fit_diagnostics")
    subprocess.run([sys.executable, "-c", ADD_STEP_SCRIPT], cwd=project.directory, check=True)
    trends = project.query_rows(
        "select trend_pct_per_year, species from regional_trends where region_type = 'range'"
    )
    expected = {(name, rank) for rank, (_, name) in enumerate(sorted(trends), 1)}
    assert len(expected) == 2
    assert set(project.query_rows("from trend_ranks")) == expected
    assert (project.output_directory / "export/tables/trend_ranks.csv").exists()
    assert project.query_rows("select fit_id from fit_diagnostics") == fit_ids
