import pytest

from birdint_models.errors import InputError
from birdint_models.ranges.model_rows import MODEL_ROWS
from birdint_models.ranges.steps import RANGE_CELLS
from birdint_models.sources.sgs.declaration import check_sgs
from birdint_models.sources.sgs.runs import read_sgs
from tests.sources.bbs.factories import (
    StudyHarness,
    compute_route_position,
    create_default_runs,
    create_release_files,
)

HEADER = "route,year,observer,latitude,longitude,count,stops"
COORDINATES = "{},{}".format(*compute_route_position(3, 1))


def create_study(directory, *lines, files=None, species="American Woodcock", **data):
    (directory / "sgs.csv").write_text("\n".join(lines))
    return StudyHarness(directory, files or {}, species, data={"sgs": "sgs.csv", **data})


def test_sgs_extends_only_the_woodcock_range(tmp_path):
    lines = [
        f"{HEADER},statuscd",
        f"7,2005,Ann,{COORDINATES},1,10,",
        f"007,2010,ANN,{COORDINATES},4,9,",
        f"7,2010,Ann,{COORDINATES},4,9,",
        f"7,2010,Bo,{COORDINATES},2,10,",
        f"7,2011,Bo,{COORDINATES},0,0,",
        f"7,2012,,{COORDINATES},0,,CZ",
        f"7,2013,,{COORDINATES},0,,CZ",
    ]
    study = create_study(tmp_path, *lines, files=create_release_files(create_default_runs()))
    columns = ["route_id", "observer_id", "year", "count", "stops", "is_first_year"]
    assert study.table(MODEL_ROWS["sgs"])[columns].to_numpy().tolist() == [
        ["7", "ANN", 2010, 4, 9, False],
        ["7", "BO", 2010, 2, 10, True],
    ]
    assert [rows_out for _, rows_out in study.audit(MODEL_ROWS["sgs"], "sgs").values()] == [
        6,
        4,
        3,
        2,
        2,
        2,
        2,
    ]
    assert set(study.table(RANGE_CELLS).bcr) == {3}
    assert "2 of 7 rows" in check_sgs(study.settings)[0]
    bobwhite = create_study(tmp_path, *lines, species="Northern Bobwhite")
    assert bobwhite.table(MODEL_ROWS["sgs"]).empty
    assert set(bobwhite.table(RANGE_CELLS).bcr) == {1, 2}


def test_mapped_columns_take_precedence_and_state_qualifies_route_id(tmp_path):
    study = create_study(
        tmp_path,
        "State;Route;Year;Observer;Lat;Long;Count;Birds heard;AccpStops",
        "VT;1;2010;A;44,125;-72,5;99;3;10",
        "MN;1;2010;A;47,250;-93,5;99;5;10",
        sgs_columns={"count": "birds heard"},
    )
    runs, _ = read_sgs(study.settings)
    assert runs[["route_id", "latitude", "count"]].to_numpy().tolist() == [
        ["VT-1", 44.125, 3],
        ["MN-1", 47.25, 5],
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2,2010,A,44,72,1,10", "line 3: longitude '72' is east"),
        ("2,2010,A,-72,44,1,10", "line 3: latitude '-72' is below 5"),
        ("2,2010,A,44,-72,1,11", "line 3: stops '11' is above 10"),
        ("2,2010,A,44,-72,1,0", "line 3: count '1' has no acceptable stop"),
        ("2,2010,,44,-72,1,10", "line 3: observer '' is missing"),
        ("1,2001,A,44,-72,2,10", "line 3: route '1' has another, different row"),
        ("1,2010,B,47,-93,1,10", "line 3: route '1' is over 1 degree from"),
        ("1,2002,A,44,-72,1,10", "'in the study years' leaves none of 2"),
    ],
)
def test_invalid_rows_are_rejected(tmp_path, line, message):
    with pytest.raises(InputError, match=f"sgs.csv.*{message}"):
        check_sgs(create_study(tmp_path, HEADER, "1,2001,A,44,-72,1,10", line).settings)


def test_mapping_of_unknown_column_is_rejected(tmp_path):
    with pytest.raises(InputError, match="`sgs_columns` has the key 'birds'"):
        check_sgs(create_study(tmp_path, HEADER, sgs_columns={"birds": "count"}).settings)


def test_mapping_of_optional_column_to_missing_heading_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no column province"):
        check_sgs(
            create_study(
                tmp_path, HEADER, "1,2010,A,44,-72,2,10", sgs_columns={"state": "province"}
            ).settings
        )
