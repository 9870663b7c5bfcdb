import json
import math

import pytest

from birdint_models.conditional.commands import run_power_study, run_trend_test
from birdint_models.errors import InputError

HEADER = "location,time,count,effort"


@pytest.fixture
def write_counts(tmp_path):
    def write(*lines):
        (tmp_path / "counts.csv").write_text("\n".join(lines))
        return tmp_path / "counts.csv"

    return write


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ([HEADER, "a,2015,4,1.5", "a,2010,10,1.5"], {}),
        (["Ponds", "", "Time;LOCATION;Observer;Count;Effort", "1;a;;10;0,5", "2;a;;4;0,5"], {}),
        ([HEADER, "Caf\xe9 Pond,1,10,1", "Cafe\u0301\xa0 Pond,2,4,1"], {}),
        (["site,year,count,effort", "a,2020,10,1", "a,2025,4,1"], {}),
        (["location,timepoint,CI_group,counts,effort", "a,1,A,10,1", "a,2,A,4,1"], {}),
        (["location,year,time,count,effort", "a,2020,1,10,1", "a,2020,2,4,1"], {}),
        ([f"{HEADER},visit", "a,1,5,1,1", "a,1,5,1,2", "a,2,4,2,1"], {}),
        (["location,time,count,robins", "a,1,10,20", "a,2,4,20"], {"effort_column": "robins"}),
        ([f"{HEADER},wind", "a,1,10,1,0", "a,2,4,2,1"], {"covariates": {"wind": -math.log(2)}}),
    ],
)
def test_json_reports_same_phi_for_equivalent_inputs(write_counts, lines, options):
    result = json.loads(run_trend_test(write_counts(*lines), as_json=True, **options))
    actual = [result[key] for key in ("q025", "q50", "q975", "p_decline")]
    assert actual == pytest.approx([0.1174, 0.4103, 1.199, 0.9472], abs=1e-4)


def test_text_output_includes_groups_and_contrast(write_counts):
    path = write_counts(
        f"{HEADER},group", "a,1,10,1,cut", "a,2,4,1,cut", "b,1,7,1,wild", "b,2,7,1,wild"
    )
    output = run_trend_test(path, control="wild")
    assert "cut 1 to 2 (1 unit, 14 birds)\n  ratio phi: 0.4103 (0.1174 to 1.199)" in output
    assert "cut 1 to 2, against the control: 0.4" in output


def test_species_are_analyzed_independently(write_counts):
    rows = ["a,1,10,1,Wren", "a,2,4,1,Wren", "a,1,4,1,Jay", "a,2,10,1,Jay", "a,1,0,1,Owl"]
    result = json.loads(run_trend_test(write_counts(f"{HEADER},Common Name", *rows), as_json=True))
    ratios = {trend["species"]: trend["phi"]["q50"] for trend in result["trends"]}
    assert ratios == pytest.approx({"Wren": 0.4103, "Jay": 1 / 0.4103}, rel=1e-3)
    assert list(result["species_left_out"]) == ["Owl"]
    assert sum(result["rows_left_out"].values()) == 1


@pytest.mark.parametrize(
    ("column_name", "message"),
    [("Observer ID", "no detections in any unit"), ("lead observer", "may identify the observer")],
)
def test_different_observers_are_not_paired(write_counts, column_name, message):
    with pytest.raises(InputError, match=message):
        run_trend_test(write_counts(f"{HEADER},{column_name}", "a,1,40,1,A", "a,2,4,1,B"))


def test_overdispersion_widens_interval_unless_poisson_is_requested(write_counts):
    path = write_counts(f"{HEADER},notes", "a,1,90,1,", "a,2,10,1,", "b,1,40,1,", "b,2,60,1,")
    default_result, poisson_result = (
        json.loads(run_trend_test(path, as_json=True, poisson=p)) for p in (False, True)
    )
    assert (default_result["form"], poisson_result["form"]) == ("widened", "poisson")
    assert poisson_result["q975"] < 1 < default_result["q975"]
    assert "Columns not used: notes" in run_trend_test(path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,1,0,1", "a,2,0,1"], "no detections"),
        (["a,1,3,1", "a,2,-1,1"], "line 3.*negative"),
        (["a,1,3,1", "a,2,2,0"], "line 3.*zero effort"),
        (["a,1,3,1", ",2,2,1"], "line 3.*blank"),
        (["Pond,1,3,1", "pond,2,2,1"], "line 3.*letter case"),
        (["Pond,1,3,1", "Pond.,2,2,1"], "line 3.*full stop"),
        (["a,1,3,1", "a,2,2,1", "a,1,3,1", "a,2,2,1"], "line 4, 5: identical"),
        (["a,2020,3,1", "a,25,2,1"], "line 3.*'25' is not a year, unlike 2020"),
        (["a,98,3,1", "a,02,2,1"], "line 3.*different centuries"),
        (["a,1,3,1", "a,2,2,1", "Grand total,1,3,1"], "line 4: location 'Grand total' is a total"),
        (
            ["a,1,3,1", "a,2,2,1", "b,1,1,1", "b,2,4,1", "Somme,1,4,2", "Somme,2,6,2"],
            "line 6, 7: location 'Somme' is a total",
        ),
        (["a,before,3,1", "a,after,2,1"], "line 2.*not a number"),
    ],
)
def test_invalid_file_error_includes_path_and_cause(write_counts, rows, message):
    with pytest.raises(InputError, match=f"counts.csv.*{message}"):
        run_trend_test(write_counts(HEADER, *rows))


def test_power_study_applies_design_and_writes_plot(tmp_path):
    design = {"ratios": (2,), "observers": (200,), "replicates": 20, "detection": (5, 5)}
    [row] = json.loads(run_power_study(tmp_path / "power.png", as_json=True, **design))["power"]
    assert row["power"] == 1 and row["birds"] == pytest.approx(200 * 0.5 * 3, rel=0.1)
    assert (tmp_path / "power.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"observers": (10**11,)}, "too large"),
        ({"ratios": (0,)}, "ratios"),
        ({"certainty": 95}, "certainty"),
    ],
)
def test_invalid_power_design_raises_input_error(tmp_path, design, message):
    with pytest.raises(InputError, match=message):
        run_power_study(tmp_path / "power.png", **design)
