"""End-to-end test of the UI, with the real web server, daemon and browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from birdint_dagster.defs.sources import SETTINGS_ASSET_KEY
from tests.dagster.projects import SPECIES_NAMES, Project
from tests.dagster.system.services import run_service, wait_until

pytestmark = pytest.mark.system
BOBWHITE, GOOSE = SPECIES_NAMES
CHROMIUM_OFFLINE_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("BIRDINT_QUIET_SECONDS", "2")
    project = Project.simulate(tmp_path / "project")
    project.config_path.unlink()
    return project


@pytest.fixture
def ui(project):
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with run_service("ui", project.directory) as service:
        yield service


@pytest.fixture
def page(ui):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_OFFLINE_ARGUMENTS
        )
        page = browser.new_page(base_url=ui.url, viewport={"width": 1500, "height": 950})
        page.route(lambda url: not url.startswith(ui.url), lambda route: route.abort())
        page.set_default_timeout(300_000)
        expect.set_options(timeout=300_000)
        yield page


def launch_analysis(page, species=None):
    page.goto("/locations/birdint_dagster.definitions/jobs/analyse_species")
    page.get_by_role("button", name="Materialize all").click()
    dialog = page.get_by_role("dialog").first
    if species:
        dialog.get_by_text("Select a partition").click()
        page.get_by_role("menuitem", name=species).click()
        dialog.get_by_text("Launch runs to").click()
    else:
        dialog.get_by_role("button", name="All", exact=True).click()
    dialog.get_by_role("button", name="Launch").click()
    expect(page.get_by_text("Launch runs to")).to_be_hidden()


def open_latest_run(page, ui, log_filter):
    query = "{ runsOrError(limit: 1) { ... on Runs { results { id } } } }"
    latest_run = ui.execute_query(query)["results"][0]
    page.goto(f"/runs/{latest_run['id']}?logs={log_filter}")


def assert_visible(locator, screenshot_path):
    expect(locator.first).to_be_visible()
    locator.page.screenshot(path=screenshot_path)


def start_without_settings(project, ui, page):
    page.goto(f"/assets/{SETTINGS_ASSET_KEY}")
    assert_visible(page.get_by_text("No settings file"), project.directory / "no-settings.png")
    project.configure()
    query = '{ assetNodeOrError(assetKey: {path: ["bbs_fit"]}) {...on AssetNode {partitionKeys}}}'
    wait_until(lambda: ui.execute_query(query)["partitionKeys"] == SPECIES_NAMES)


def analyse_one_species(project, ui, page):
    start_index = len(ui.list_runs())
    launch_analysis(page, GOOSE)
    open_latest_run(page, ui, "Warm-up")
    assert_visible(page.get_by_text("step size"), project.directory / "progress.png")
    page.goto("about:blank")
    assert ui.wait_for_publication(start_index)[0] == ("analyse_species", GOOSE, "SUCCESS")
    assert project.query_species("regional_trends") == {GOOSE}

    page.goto(f"/assets/cell_estimates?view=partitions&partition={GOOSE}")
    page.get_by_text("Show Markdown").first.click()
    assert_visible(page.locator("img[src^='data:image/png']"), project.directory / "map.png")
    page.goto("/assets/bbs_fit?view=checks")
    assert_visible(page.get_by_text("offending_rows"), project.directory / "unconverged.png")


def backfill_all_species(project, ui, page):
    start_index = len(ui.list_runs())
    launch_analysis(page)
    page.goto("about:blank")
    assert {status for _, _, status in ui.wait_for_publication(start_index)} == {"SUCCESS"}
    assert project.query_species("regional_trends") == set(SPECIES_NAMES)


def inspect_failed_run(project, ui, page):
    counts_path = project.directory / "raw/bbs/States.zip"
    original_bytes = counts_path.read_bytes()
    counts_path.write_bytes(original_bytes[:100])
    launch_analysis(page, GOOSE)
    open_latest_run(page, ui, "type:STEP_FAILURE")
    assert_visible(page.get_by_text("States.zip"), project.directory / "failure.png")
    page.goto("about:blank")
    wait_until(lambda: ui.list_runs()[-1][2] == "FAILURE")
    counts_path.write_bytes(original_bytes)


def trigger_input_sensor(project, ui):
    """Change a raw file's bytes but not its rows, and remove a species."""
    start_index, fits = len(ui.list_runs()), project.query_rows("from fit_diagnostics")
    project.rewrite_raw_file()
    project.configure([GOOSE])
    ui.start_sensor("inputs_changed")
    jobs = [job for job, _, _ in ui.wait_for_publication(start_index)]
    assert jobs == ["prepare_shared", "analyse_species", "publish_results"]
    assert project.query_rows("from fit_diagnostics") == [fit for fit in fits if fit[0] == GOOSE]


def test_ui_launches_runs_shows_results_and_evaluates_sensors(project, ui, page):
    start_without_settings(project, ui, page)
    analyse_one_species(project, ui, page)
    backfill_all_species(project, ui, page)
    inspect_failed_run(project, ui, page)
    trigger_input_sensor(project, ui)
