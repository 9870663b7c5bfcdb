"""Asset staleness, sensors and the schedule, on a project with eBird data."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest
from dagster_duckdb import DuckDBResource

from birdint_dagster.definitions import build_definitions
from birdint_dagster.defs import schedules, sensors
from birdint_models.engine.step import BuildContext
from birdint_models.model import fitting
from birdint_models.pipeline import STEPS
from birdint_models.simulation.downloads import simulate_downloads
from tests.dagster.conftest import StubSampler, patch_sampler
from tests.dagster.projects import DESIGN, SPECIES_NAMES, Project

BOBWHITE, GOOSE = SPECIES_NAMES


class JointProject(Project):
    def configure(self, *arguments, **options):
        super().configure(*arguments, **options)
        self.config_path.write_text(
            self.config_path.read_text().replace("[data]", '[data]\nebird = "raw/ebird"')
        )
        return self


@pytest.fixture(scope="module")
def analysed_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("joint")
    simulate_downloads(directory, replace(DESIGN, checklists=1500, observers=60))
    project, sampler = JointProject(directory).configure(), StubSampler(fitting.fit)
    with pytest.MonkeyPatch.context() as patch:
        patch_sampler(patch, sampler)
        assert project.run() == 0
    return project, sampler.posterior


class Deployment:
    """Evaluates ticks and executes their requests, as the daemon does."""

    def __init__(self, project, instance, sampler):
        self.project, self.instance, self.sampler = project, instance, sampler
        self.definitions = build_definitions(project.config_path)
        self.cursors = {}

    def evaluate_sensor(self, sensor):
        with dg.build_sensor_context(
            instance_ref=self.instance.get_ref(),
            definitions=self.definitions,
            resources=self.definitions.resources,
            cursor=self.cursors.get(sensor.name),
        ) as context:
            result = sensor.evaluate_tick(context)
        self.cursors[sensor.name] = result.cursor
        return result.run_requests or result.skip_message

    def execute_job(self, job_name, species=None, **options):
        job = self.definitions.resolve_job_def(job_name)
        return job.execute_in_process(instance=self.instance, partition_key=species, **options)

    def list_stale_assets(self):
        self.evaluate_sensor(sensors.follow_settings)
        graph, loading_context = (
            self.definitions.resolve_asset_graph(),
            LoadingContextForTest(self.instance),
        )
        resolver = CachingStaleStatusResolver(self.instance, graph, loading_context)
        return {
            (step.name, species)
            for step in STEPS
            for species in (SPECIES_NAMES if step.per_species else [None])
            if resolver.get_status(dg.AssetKey(step.name), species) != StaleStatus.FRESH
        }


@pytest.fixture
def deployment(analysed_project, tmp_path, monkeypatch):
    project = JointProject(shutil.copytree(analysed_project[0].directory, tmp_path / "project"))
    patch_sampler(monkeypatch, sampler := StubSampler(None, analysed_project[1]))
    monkeypatch.setenv("DAGSTER_HOME", str(project.directory / ".dagster"))
    with dg.DagsterInstance.get() as instance:
        yield Deployment(project, instance, sampler)


def test_input_change_marks_only_dependent_assets_and_partitions_stale(deployment):
    project = deployment.project
    assert deployment.list_stale_assets() == set()
    project.configure(extra=f'[species."{GOOSE}"]\nexclude_bcrs = [1]')
    assert deployment.list_stale_assets() == {("range_bcrs", GOOSE), ("sgs_counts", GOOSE)}
    project.configure(extra="[model]\nebird_year_term = false")
    stale_fits = {
        (name, species) for name in ("joint_fit", "held_out_scores") for species in SPECIES_NAMES
    }
    assert deployment.list_stale_assets() == stale_fits
    (project.directory / "raw/ebird/notes.txt").write_text("new")
    scan_names = {"ebird_sampling_rows", "ebird_observation_rows", "ebird_coverage"}
    assert deployment.list_stale_assets() - stale_fits == {(name, None) for name in scan_names}
    assert project.run() == 0
    assert (deployment.list_stale_assets(), deployment.sampler.call_count) == (set(), 2)


def test_schedule_tick_refits_and_sensor_publishes(deployment, monkeypatch):
    deployment.project.configure([GOOSE], seed=2)
    deployment.evaluate_sensor(sensors.follow_settings)
    assert deployment.instance.get_dynamic_partitions("species") == [GOOSE]
    with dg.build_schedule_context(
        deployment.instance,
        datetime(2027, 1, 20, 2, tzinfo=UTC),
        resources=deployment.definitions.resources,
        repository_def=deployment.definitions.get_repository_def(),
    ) as context:
        [request] = schedules.monthly_update.evaluate_tick(context).run_requests
    deployment.execute_job("analyse_species", request.partition_key, tags=request.tags)
    deployment.execute_job("prepare_shared")
    assert "launch the job publish_results" in deployment.evaluate_sensor(
        sensors.publish_when_runs_end
    )
    monkeypatch.setattr(dg.DagsterRun, "remote_job_origin", "as if launched by the daemon")
    assert len(deployment.evaluate_sensor(sensors.publish_when_runs_end)) == 1
    monkeypatch.undo()
    deployment.execute_job("publish_results")
    assert deployment.project.query_rows("select species, model, status from species_status") == [
        (GOOSE, "bbs", "converged"),
        (GOOSE, "joint", "converged"),
    ]
    assert deployment.sampler.call_count == 2


def test_sensor_waits_for_downloads_and_reports_retry_instructions(deployment, monkeypatch):
    project, sensor = deployment.project, sensors.inputs_changed
    project.configure(seed=2)
    assert "Waiting for 300 s" in deployment.evaluate_sensor(sensor)
    monkeypatch.setenv("BIRDINT_QUIET_SECONDS", "0")
    requests = deployment.evaluate_sensor(sensor)
    assert [(r.job_name, r.partition_key) for r in requests] == [
        ("analyse_species", n) for n in SPECIES_NAMES
    ]
    for request in requests:
        deployment.instance.create_run_for_job(
            deployment.definitions.resolve_job_def(request.job_name),
            status=dg.DagsterRunStatus.CANCELED,
            tags={**request.tags, "dagster/run_key": request.run_key},
        )
    message = deployment.evaluate_sensor(sensor)
    assert GOOSE in message and "canceled" in message and "To retry" in message
    deployment.cursors.clear()
    assert len(deployment.evaluate_sensor(sensor)) == 2
    (partial_download := project.directory / "raw/bbs/States.zip.crdownload").write_text("PK")
    assert "still downloading" in deployment.evaluate_sensor(sensor)
    partial_download.unlink()
    project.rewrite_raw_file()
    assert [request.job_name for request in deployment.evaluate_sensor(sensor)] == [
        "prepare_shared"
    ]


def test_force_fits_config_refits_and_logs_reused_tables(deployment):
    selection = [dg.AssetKey("bbs_counts"), dg.AssetKey("bbs_fit")]
    run_config = {"resources": {"study": {"config": {"force_fits": True}}}}
    result = deployment.execute_job(
        "analyse_species", GOOSE, asset_selection=selection, run_config=run_config
    )
    messages = [event.user_message for event in deployment.instance.all_logs(result.run_id)]
    assert "bbs_counts is up to date, and was reused" in messages
    assert deployment.sampler.call_count == 1


def test_duckdb_resource_overrides_limits_from_settings(deployment, monkeypatch):
    def record_limits(build, *arguments):
        limits.extend(
            build.execute_statement(
                "select current_setting('threads'), current_setting('memory_limit')"
            ).fetchall()
        )
        write_parquet(build, *arguments)

    limits, write_parquet = [], BuildContext._write_parquet
    monkeypatch.setattr(BuildContext, "_write_parquet", record_limits)
    deployment.project.configure(extra='[duckdb]\nthreads = 1\nmemory_limit = "512MiB"')
    (deployment.project.output_directory / "work/shared/bbs_coverage.json").unlink()
    resource = DuckDBResource(database=":memory:", connection_config={"threads": 3})
    deployment.definitions = build_definitions(deployment.project.config_path, duckdb=resource)
    deployment.execute_job("prepare_shared", asset_selection=[dg.AssetKey("bbs_coverage")])
    assert limits == [(3, "512.0 MiB")]
