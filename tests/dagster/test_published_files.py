"""Publishing preserves previous results and user files, repairs corruption and leaks no rows."""

import shutil
import stat
import subprocess

import dagster as dg
import duckdb
import geopandas
import pytest

from birdint_dagster.cli import main
from birdint_dagster.defs.metadata import build_table_value
from birdint_dagster.runtime.redaction import redact_survey_rows
from birdint_models.errors import InputError
from birdint_models.model import cross_validation
from birdint_models.publishing.output_directory import PUBLICATION_FILE
from tests.dagster.projects import SPECIES_NAMES

BOBWHITE, GOOSE = SPECIES_NAMES
ESTIMATES_QUERY = "select * exclude (is_stale) from cell_estimates order by all"


def get_statuses(project):
    return {status for (status,) in project.query_rows("select status from species_status")}


@pytest.mark.slow
def test_stale_results_are_preserved_and_marked_until_refit(project):
    expected_rows = project.query_rows(ESTIMATES_QUERY)
    project.config_path.write_text(
        project.config_path.read_text().replace("2019]", "2018]\ncell_size_m = 50000")
    )
    for note in ("first", "second"):
        project.config_path.write_text(
            project.config_path.read_text().split("[output]")[0] + f'[output]\nnote = "{note}"'
        )
        assert project.run("--data-only") == 0
        assert project.query_rows(ESTIMATES_QUERY) == expected_rows and get_statuses(project) == {
            "stale"
        }
    assert project.query_species("regional_trends where is_stale and end_year = 2019") == set(
        SPECIES_NAMES
    )
    assert project.query_rows("select max(year), bool_or(is_stale) from bbs_counts") == [
        (2018, False)
    ]
    for page in ("index", "canada-goose"):
        assert ">stale</span>" in (project.output_directory / f"report/{page}.html").read_text()
    assert "cells of 111 km" in (project.output_directory / "report/canada-goose.html").read_text()
    assert main(["export", "--config", str(project.config_path), "--format", "gpkg"]) == 0
    cells = geopandas.read_file(project.output_directory / "export/birdint.gpkg", layer="cells")
    assert cells.is_stale.all() and (cells.area == 111_000**2).all()
    project.configure()
    assert project.run() == 0
    assert get_statuses(project) == {"converged"}
    assert not project.query_species("cell_estimates where is_stale")


def test_format_1_database_with_missing_tables_and_columns_is_exported_and_preserved(project):
    expected_rows = project.query_rows(ESTIMATES_QUERY)
    (project.output_directory / PUBLICATION_FILE).unlink()
    shutil.rmtree(project.output_directory / "work")
    with duckdb.connect(project.output_directory / "birdint.duckdb") as database:
        database.execute("drop table omitted_trends; drop table species_taxa")
        database.execute("alter table fit_diagnostics drop min_ess_tail")
        for (table,) in database.sql(
            "select table_name from duckdb_columns() where column_name = 'is_stale'"
        ).fetchall():
            database.execute(f"alter table {table} drop is_stale")
    assert main(["export", "--config", str(project.config_path), "--format", "csv"]) == 0
    assert project.run("--data-only") == 0
    assert project.query_rows(ESTIMATES_QUERY) == expected_rows and get_statuses(project) == {
        "stale"
    }
    assert len(list((project.output_directory / "posteriors").iterdir())) == 2


def test_publishing_preserves_user_files_and_tables(project):
    names = ["report/notes.html", "report/old/canada-goose.html", "posteriors/my-trial-bbs.nc"]
    for name in names:
        (project.output_directory / name).parent.mkdir(exist_ok=True)
        (project.output_directory / name).write_text("user content")
    with duckdb.connect(project.output_directory / "birdint.duckdb") as database:
        database.execute('create table "my notes" as select 7 as n')
        database.execute('create view doubled as select 2 * n from "my notes"')
    assert project.configure([GOOSE]).run() == 0
    assert [(project.output_directory / name).read_text() for name in names] == ["user content"] * 3
    assert project.query_rows("from doubled") == [(14,)]
    (page := project.output_directory / "report/northern-bobwhite.html").write_text("user content")
    assert project.configure().run() == 2
    assert page.read_text() == "user content"


def test_output_directory_rejects_second_project_and_accepts_renamed_settings(project, capsys):
    expected_files = project.read_published_files()
    second_config_path = shutil.copy(project.config_path, project.directory / "second.toml")
    for command in ("check", "run", "export"):
        assert main([command, "--config", str(second_config_path)]) == 2
        assert "results of another project" in capsys.readouterr().err
    assert project.read_published_files() == expected_files
    project.config_path.unlink()
    assert main(["run", "--config", str(second_config_path)]) == 0


def corrupt_file(path):
    content = bytearray(path.read_bytes())
    start, length = len(content) // 3, len(content) // 3
    content[start : start + length] = b"?" * length
    path.unlink()  # a published posterior is a hard link
    path.write_bytes(content)


@pytest.mark.parametrize(
    "names",
    [
        ["birdint.duckdb", "report/canada-goose.html", "posteriors/canada-goose-bbs.nc"],
        [
            PUBLICATION_FILE,
            "work/shared/bbs_runs.json",
            "work/species/canada-goose/cell_estimates.parquet",
        ],
    ],
)
def test_corrupt_files_are_rebuilt_without_refit(project, sampler, names):
    expected_rows = project.query_rows(ESTIMATES_QUERY)
    for name in names:
        corrupt_file(project.output_directory / name)
    assert project.run() == 0
    assert not [
        name for name in names if b"?" * 30 in (project.output_directory / name).read_bytes()
    ]
    assert (project.query_rows(ESTIMATES_QUERY), sampler.call_count) == (expected_rows, 0)


def test_held_out_scores_are_published_and_an_input_error_blocks_nothing(project, monkeypatch):
    def score_runs(data, folds, *arguments, scheme):
        if data.flocking:
            raise InputError("The range has too many cells.")
        runs = data.bbs[["route_id", "year", "cell_id", "count"]].reset_index(names="row_index")
        return runs.assign(model="bbs", fold=1, log_predictive_density=-2.0, converged=True)

    monkeypatch.setattr(cross_validation, "score_held_out_runs", score_runs)
    checks = '[checks]\ncross_validation_folds = 2\ncross_validation_scheme = "years"'
    assert project.configure(extra=checks).run() == 0
    assert get_statuses(project) == {"converged"}
    assert project.query_species("held_out_scores") == {"Northern Bobwhite"}
    summary = "cross_validation where scheme = 'years' and log_predictive_density = -2"
    assert project.query_species(summary) == {"Northern Bobwhite"}


def test_survey_rows_are_private_gitignored_and_absent_from_event_log(initial_run):
    project = initial_run[0]
    for name in ("birdint.duckdb", "work", "work/shared/bbs_runs.parquet"):
        assert stat.S_IMODE((project.output_directory / name).stat().st_mode) & 0o077 == 0
    git = [
        "git",
        f"--git-dir={project.directory.parent / 'git'}",
        f"--work-tree={project.directory}",
    ]
    subprocess.run([*git, "init", "--quiet"], check=True)
    git_status = subprocess.check_output(
        [*git, "status", "--short", "-uall"], cwd=project.directory, text=True
    )
    assert "report/index.html" in git_status
    assert not any(name in git_status for name in (".duckdb", ".parquet", ".dagster"))
    event_log_bytes = b"".join(
        path.read_bytes() for path in project.directory.glob(".dagster/*.db*")
    )
    assert (
        b'"trend_pct_per_year": ' in event_log_bytes and b'"observer_id": ' not in event_log_bytes
    )


def test_redaction_removes_survey_rows_and_preserves_events(tmp_path):
    @dg.asset
    def ebird_checklists(context):
        context.log.warning("ebird_checklists: 2 are in no sampling file, such as S7654321, S5.")
        preview = build_table_value([{"observer_id": 87654321, "latitude": 38.5}])
        return dg.MaterializeResult(metadata={"preview": preview, "dagster/row_count": 1})

    with dg.DagsterInstance.local_temp(str(tmp_path)) as instance:
        run_id = dg.materialize([ebird_checklists], instance=instance).run_id
        event_count = len(instance.all_logs(run_id))
        redact_survey_rows(instance)
        assert len(instance.all_logs(run_id)) == event_count
        event = instance.get_latest_materialization_event(ebird_checklists.key)
        assert event.asset_materialization.metadata["dagster/row_count"].value == 1
    assert not [path for path in tmp_path.rglob("*.db*") if b"7654321" in path.read_bytes()]
