"""Tables of counts give the same rows in every layout, or a message that names the cause."""

import gzip
import io

import pandas as pd
import pytest

from birdint_models.errors import InputError
from birdint_models.model.steps import JOINT_FIT
from birdint_models.preflight import check_inputs
from birdint_models.ranges.model_rows import MODEL_ROWS
from birdint_models.sources.tables.steps import SURVEY_ZERO_FILLED
from tests.sources.bbs.factories import StudyHarness, create_default_runs, create_release_files

A, B = "A,41.5,-94", "B,42.5,-93"
VISITS = f"site,lat,lon,date,notes\n{A},2011-06-01,x\n{A},2011-06-13,\n{B},2012-06-02,\n"
LONG = (
    f"site,lat,lon,date,species,count\n{A},2011-06-01,Northern Bobwhite,2\n"
    f"{A},2011-06-13,American Robin,1\n{B},2012-06-02,Northern Bobwhite,3\n"
)
LAYOUTS = {
    "long": (LONG, {}),
    "zeros written": (LONG.replace("American Robin,1", "colinus virginianus,0"), {}),
    "no birds": (LONG.replace("American Robin,1", ","), {}),
    "day first": (LONG.replace("2011-06-01", "1/6/2011").replace("2011-06-13", "13/6/11"), {}),
    "month names": (LONG.replace("2011-06-01", "1 Jun 2011").replace("2012-06-02", "41062"), {}),
    "title and semicolons": ("Point counts\n\n" + LONG.replace(",", ";").upper(), {}),
    "codes": (LONG.replace("Northern Bobwhite", "NOBO"), {"species_names": {"nobo": "2890"}}),
    "headings": (LONG.replace("site", "Stop no."), {"columns": {"site": "stop no"}}),
    "parts": (
        LONG.replace(",3\n", f",1\n{B},2012-06-02,Northern Bobwhite,2\n"),
        {"repeated_rows": "sum"},
    ),
    "repeat visits": (
        f"site,lat,lon,year,species,count\n{A},2011,2890,2\n{A},2011,2890,0\n{B},2012,2890,3\n",
        {"repeated_rows": "visits"},
    ),
    "wide": (
        f"site,lat,lon,year,visit,Northern Bobwhite,American Robin\n{A},2011,1,2,\n"
        f"{A},2011,2,,1\n{B},2012,1,3,\n",
        {},
    ),
    "visits": (
        "site,date,species,count\na,2011-06-01,2890,2\nb,2012-06-02,2890,3\n",
        {"visits": "visits.csv"},
    ),
}


def create_study(directory, text, name="points", species="Northern Bobwhite", **options):
    (directory / "counts.csv.gz").write_bytes(gzip.compress(text.encode()))
    (directory / "visits.csv").write_text(VISITS)
    surveys = {name: {"file": "counts.csv.gz", **options}}
    files = create_release_files(create_default_runs())
    return StudyHarness(directory, files, species, surveys=surveys)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_counts(tmp_path, layout):
    text, options = LAYOUTS[layout]
    rows = create_study(tmp_path, text, **options).table(SURVEY_ZERO_FILLED)
    expected = [["points", "A", 2011, 2], ["points", "A", 2011, 0], ["points", "B", 2012, 3]]
    assert rows[["source", "site", "year", "count"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LONG.replace("American Robin,1", "Northern Bobwhite,X"), {}),
        (LONG, {"zeros": "written"}),
        (LAYOUTS["wide"][0].replace("3,\n", "3,0\n"), {}),
    ],
)
def test_unknown_count_is_no_zero(tmp_path, text, options):
    counts = create_study(tmp_path, text, **options).table(SURVEY_ZERO_FILLED)["count"]
    assert counts.fillna(-1).tolist() == [2, -1, 3]


def test_visits_that_the_model_lacks_are_audited(tmp_path):
    text = LONG.replace("American Robin,1", "Northern Bobwhite,X") + "C,30,-80,2012-06-02,2890,0\n"
    study, step = create_study(tmp_path, text), MODEL_ROWS["survey"]
    assert study.table(step)["count"].tolist() == [2, 3]
    audit = study.audit(step, "points")
    assert (audit["count is readable"], audit["in or near a region"]) == ((4, 3), (3, 2))


def test_species_that_a_survey_never_lists_gets_no_zeros(tmp_path):
    study = create_study(tmp_path, LONG, species=["Canada Goose", "Northern Bobwhite"])
    assert study.table(SURVEY_ZERO_FILLED).empty
    assert not JOINT_FIT.applies(study.partition)


def test_check_lists_unused_columns_and_unknown_names(tmp_path):
    text = LAYOUTS["visits"][0] + "b,2012-06-02,Dodo,1\n"
    lines = check_inputs(create_study(tmp_path, text, visits="visits.csv").settings)
    assert "Survey points: columns not used: notes" in lines
    assert "Survey points: names not in the BBS's list: Dodo" in lines


def test_covariates_are_numbers_or_categories(tmp_path):
    table = pd.read_csv(io.StringIO(LONG)).assign(sky=["Clear", "clear", "rain"], m=5)
    options = {"covariates": ["day_of_year", "sky"], "effort": "m"}
    rows = create_study(tmp_path, table.to_csv(), **options).table(SURVEY_ZERO_FILLED)
    expected = [["152", "clear"], ["164", "clear"], ["154", "rain"]]
    assert (list(map(list, rows["covariates"])), set(rows["effort"])) == (expected, {5})


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        (LONG.replace("site", "stop"), {}, "counts.csv.gz: no column site"),
        (LONG, {"effort": "minutes"}, "no column minutes"),
        (LONG.replace("-94", "94"), {}, "line 2: longitude '94' is east"),
        (LONG.replace("2012-06-02", "June 2"), {}, "line 4: date 'June 2' is not a date"),
        (LONG.replace("2012-06-02", "6/2/2012"), {"covariates": "day_of_year"}, "is ambiguous"),
        (LONG.replace("B,", "A,").replace("42.5", "45"), {}, "over 1 degree from its first row"),
        (LAYOUTS["parts"][0], {}, "line 5: Northern Bobwhite has an earlier row"),
        (LONG.replace("American Robin", "Northern Bobwhite"), {}, "has no zeros"),
        (LAYOUTS["codes"][0], {}, "no species of the study is listed. .*NOBO"),
        (LAYOUTS["visits"][0].replace("b,", "c,"), {"visits": "visits.csv"}, "line 3: .* no visit"),
        ("site,species,count\na,2890,2\n", {"visits": "visits.csv"}, "do not identify one visit"),
        (LONG.replace("Bobwhite,3", "Bobwite,3"), {}, "'Northern Bobwite' seems to be Northern"),
        (LONG.replace("American Robin", ""), {}, "line 3: count '1' has no species"),
        (LONG.replace("201", "199"), {}, "outside study.years"),
        (LONG, {"name": "bbs_extra"}, "surveys.bbs_extra: .* start with bbs"),
    ],
)
def test_check_names_the_file_and_the_cause(tmp_path, text, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        check_inputs(create_study(tmp_path, text, **options).settings)
