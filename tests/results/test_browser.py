import math
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
MOBILE_DEVICE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser, study):
    """Opens pages offline. Teardown asserts no errors, console messages or network requests."""
    errors, pages = [], []

    def open_offline(name, **device):
        page = browser.new_page(offline=True, **device)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith("file:") or errors.append(request.url)
        )
        page.goto((study.output / "report" / f"{name}.html").as_uri())
        pages.append(page)
        return page

    yield open_offline
    for page in pages:
        page.close()
    assert errors == []


def locate_cell(page, cell):
    page.evaluate("map.scrollIntoView()")
    return page.evaluate(
        """cell => { const { x, y } = new DOMPoint(cells.x[cell], cells.y[cell])
            .matrixTransform(map.getScreenCTM()); return [x, y]; }""",
        cell,
    )


def read_fill(page, cell):
    """The colour and opacity that the cell is drawn with; None if it is masked."""
    return page.evaluate(
        """cell => { const path = [...fills.children].find(
            path => path.isPointInFill(new DOMPoint(cells.x[cell], cells.y[cell])));
            return path && [path.getAttribute("fill"), +path.getAttribute("fill-opacity")]; }""",
        cell,
    )


def list_visible_species(page):
    return page.locator("#summary tbody tr:visible th a").all_inner_texts()


def test_held_cell_shows_published_values_while_the_menus_change(open_page, study):
    page = open_page("index")
    page.locator("#summary").get_by_role("link", name="Northern Bobwhite").click()
    page.wait_for_url(re.compile("northern-bobwhite"))
    rows = study.query(
        """from cell_estimates join species_ranges using (species, cell_id)
        join grid_cells using (cell_id)
        where species = 'Northern Bobwhite' and model = 'bbs' order by cell_id"""
    )
    row, trend = rows.query("year == 2020").iloc[5], rows.query("parameter == 'beta'").iloc[5]
    page.mouse.click(*locate_cell(page, 5))
    page.mouse.move(*locate_cell(page, 9))
    page.select_option("#layer", label="Abundance in one year")
    page.select_option("#model", "bbs")
    page.get_by_role("slider", name="Year").fill("2020")
    median, low, high = (f"{float(f'{value:.3g}'):,g}" for value in row[["q50", "q025", "q975"]])
    assert page.inner_text("#cell-details b") == f"BBS only: {median} ({low} to {high})"
    details = page.inner_text("#cell-details")
    assert f"{row.latitude:.2f}° N, {-row.longitude:.2f}° W · {row.n_routes} BBS route" in details
    assert f"BCR {row.bcr}" in details
    assert page.inner_text("#selected-year") == "2020 (no surveys: BBS only)"
    page.select_option("#layer", "beta")
    expected = f"{100 * math.expm1(trend.q50):+.1f}".replace("-", "\N{MINUS SIGN}")
    assert page.inner_text("#cell-details b").startswith(f"BBS only: {expected} (")


def test_models_with_different_years_each_show_their_own_values(open_page, study):
    page = open_page("canada-goose")
    page.select_option("#layer", label="Abundance in one year")
    page.mouse.move(*locate_cell(page, 5))
    for model, label in (("bbs", "BBS only"), ("joint", "Joint (not converged)")):
        median = study.query(
            "from cell_estimates where species = 'Canada Goose' and model = ? and year = 2018 "
            "order by cell_id",
            model,
        )["q50"][5]
        page.fill("#year", "2018")
        assert f"{label}: {float(f'{median:.3g}'):,g} (" in page.inner_text("#cell-details")
    page.fill("#year", "2016")
    assert page.inner_text("#cell-details b") == "BBS only: no estimate"
    assert read_fill(page, 5) is None
    n_points = page.eval_on_selector_all("#trajectory polyline", "l => l.map(e => e.points.length)")
    assert n_points == [5, 6]


def test_each_layer_fills_cells_and_warns_if_unconverged(open_page):
    page = open_page("canada-goose")
    assert page.input_value("#model") == "bbs"
    assert [read_fill(page, cell)[1] for cell in (0, 1)] == [0.35, 1]  # cell 0 has no survey
    is_warning_visible = {}
    for title in page.locator("#layer option").all_inner_texts():
        page.select_option("#layer", label=title)
        assert all(read_fill(page, cell) for cell in (0, 7, 23))
        is_warning_visible[title] = page.is_visible("#map-warning")
    assert len(is_warning_visible) == 8 and is_warning_visible == {
        title: title.startswith("Gain") for title in is_warning_visible
    }
    page.select_option("#layer", label="Trend")
    bbs_fill = read_fill(page, 1)
    page.select_option("#model", "joint")
    assert page.is_visible("#map-warning")
    assert read_fill(page, 1) != bbs_fill


def test_view_survives_back_and_opens_from_its_url(open_page):
    def read_view():
        texts = ("#legend-label", "#trajectory-title", "#cell-details")
        menus = [page.input_value(name) for name in ("#layer", "#region")]
        box = [round(float(value)) for value in page.get_attribute("#cells", "viewBox").split()]
        return [*map(page.inner_text, texts), *menus, *box]

    page = open_page("northern-bobwhite")
    initial_view = read_view()
    page.select_option("#layer", "beta")
    page.select_option("#region", "state:East")
    page.mouse.click(*locate_cell(page, 3))
    page.get_by_role("button", name="Zoom in").click()
    page.wait_for_url("**view=*")
    expected_view, url = read_view(), page.url
    assert expected_view[-1] == pytest.approx(initial_view[-1] / 2, abs=1)
    assert expected_view[1].startswith("East: ")
    page.get_by_role("link", name="All species").click()
    page.wait_for_url("**/index.html")
    page.go_back()
    assert read_view() == expected_view
    page.goto(url)
    assert read_view() == expected_view
    page.goto(url.partition("?")[0] + "?layer=x&region=x&cell=x&view=x&year=x")
    assert read_view() == initial_view


def test_pinch_zooms_and_drag_pans_without_holding_a_cell(open_page):
    def read_view_box():
        return [float(value) for value in page.get_attribute("#cells", "viewBox").split()]

    page = open_page("northern-bobwhite", has_touch=True)
    (x, y), full_width = locate_cell(page, 12), read_view_box()[2]
    session = page.context.new_cdp_session(page)
    for kind, offsets in (("Start", (-30, 30)), ("Move", (-60, 60)), ("End", ())):
        points = [{"x": x + offset, "y": y} for offset in offsets]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_url("**view=*")
    left, _, width, _ = read_view_box()
    assert width == pytest.approx(full_width / 2, rel=0.01)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40, y)
    page.mouse.up()
    assert read_view_box()[0] < left and "cell=" not in page.url


def test_keyboard_reads_a_regions_trajectory_beside_its_trend(open_page, study):
    page = open_page("northern-bobwhite")
    page.select_option("#region", "state:East")
    page.press("#trajectory", "ArrowLeft")
    assert page.inner_text("#year-details").startswith("2020: BBS only ")
    expected = study.query(
        "from regional_trends where species like 'Nor%' and region = 'East' and is_whole_study"
    )["n_detections"]
    texts = page.locator("[data-region]:visible").all_inner_texts()
    assert [re.search(r"([\d,]+) detections", text)[1] for text in texts] == [
        f"{count:,}" for count in expected
    ]


def test_index_searches_sorts_and_filters(open_page):
    page = open_page("index")
    assert list_visible_species(page) == ["American Woodcock", "Canada Goose", "Northern Bobwhite"]
    assert page.locator("[data-group]:visible").count() == 1
    page.get_by_role("button", name="Species").click()
    assert list_visible_species(page)[0] == "Northern Bobwhite"
    page.get_by_role("button", name="Total change").click()
    assert list_visible_species(page)[-1] == "American Woodcock"
    page.fill("#search", "canada-GOOSE")
    page.select_option("#group", "all")
    page.select_option("#period", "2019-2021")
    page.select_option("#region-page", label="East")
    page.wait_for_url("**/region-state-east.html*")
    assert list_visible_species(page) == ["Canada Goose"]
    assert "2019\N{EN DASH}2021" in page.inner_text("#summary tbody tr:visible")
    page.select_option("#grade", "high")
    assert list_visible_species(page) == []


def test_markup_in_region_name_is_escaped(open_page, study):
    page = open_page("index")
    page.select_option("#region-page", label=study.special_character_name)
    page.wait_for_url("**/region-*")
    assert page.inner_text("h1").startswith(f"Birds of {study.special_character_name}")
    page.locator("#summary").get_by_role("link", name="Northern Bobwhite").click()
    page.wait_for_url(re.compile("northern-bobwhite"))
    assert page.inner_text("#trajectory-title").startswith(study.special_character_name)
    assert page.locator("#trajectory polyline").count() == 2
    assert page.locator("#trajectory .unsurveyed").count() == 1  # 2020, in the BBS-only model
    assert page.title().startswith("Northern Bobwhite")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.parametrize("name", ["index", "states", "maps", "canada-goose", "american-woodcock"])
def test_pages_fit_mobile_viewport_and_printed_page(open_page, name):
    page = open_page(name, **MOBILE_DEVICE)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    if "-" in name:
        page.touchscreen.tap(*locate_cell(page, 0))
        page.wait_for_url(re.compile(f"cell={page.evaluate('cells.id[0]')}$"))
        details = page.locator("#cell-details").bounding_box()
        assert 0 < details["y"] <= 741 - details["height"]

    page = open_page(name)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, within its margins
    assert page.evaluate("document.documentElement.scrollWidth") == 688


def test_dark_theme_keeps_the_legends_colours(open_page):
    script = "e => e.map(each => getComputedStyle(each).backgroundColor)"
    light, dark = (
        open_page("canada-goose", color_scheme=scheme).eval_on_selector_all(
            "body, #legend span", script
        )
        for scheme in ("light", "dark")
    )
    assert light[0] != dark[0] and light[1:] == dark[1:]
