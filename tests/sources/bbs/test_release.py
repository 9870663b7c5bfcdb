import random

import pytest

from birdint_models.errors import InputError
from birdint_models.io.archives import Member
from birdint_models.sources.bbs.preflight import check_bbs
from birdint_models.sources.bbs.release import read_line_blocks
from birdint_models.sources.bbs.staging import BBS_MALFORMED_ROWS
from birdint_models.sources.bbs.steps import BBS_ZERO_FILLED
from tests.sources.bbs import factories
from tests.sources.bbs.factories import (
    BOBWHITE,
    BbsRun,
    StudyHarness,
    create_default_runs,
    create_release_files,
    create_zip,
)

RUNS = create_default_runs()
FILES = create_release_files(RUNS)
STATE_FILES = {name: content for name, content in FILES.items() if name.startswith("States")}
NON_COUNT_FILES = {name: content for name, content in FILES.items() if name not in STATE_FILES}
FIFTY_STOP_FILES = {
    "50-StopData.zip": create_zip(
        {"Fifty1.zip": create_zip({"fifty1.csv": factories.format_fifty_stop_csv(RUNS)})}
    )
}
MIGRANTS = create_release_files([BbsRun(1, 1, 2011, {BOBWHITE: 99})])["States/State1.csv"]
EXPECTED_COUNTS = {(f"840-0{r.state}-00{r.route}", r.year): r.birds.get(BOBWHITE, 0) for r in RUNS}


def get_counts(study):
    return study.table(BBS_ZERO_FILLED).set_index(["route_id", "year"])["count"].to_dict()


def transform_files(transform):
    return {
        name: content if "Species" in name else transform(content)
        for name, content in FILES.items()
    }


def quote_fields(content):
    lines = content.replace(b"C\xd4TE", b"A~ B").splitlines()
    return b"\n".join(b'"","' + line.replace(b",", b'","') + b'"' for line in lines).replace(
        b"~", b","
    )


def shuffle_lines(content):
    header, *lines = content.splitlines()
    return b"\n".join([header, *random.Random(1).sample(lines, len(lines))])


LAYOUTS = {
    "2020: zips in a zip, and a fixed-width list": {
        "routes.zip": create_zip({"routes.csv": FILES["Routes.csv"]}),
        "Weather.zip": create_zip({"weather.csv": FILES["Weather.csv"]}),
        "SpeciesList.txt": factories.format_species_txt(),
        "States.zip": create_zip(
            {f"{n[:-4]}.zip": create_zip({n[7:]: c}) for n, c in STATE_FILES.items()}
        ),
    },
    "2024, with migrants and stops, as one download": {
        "release.zip": create_zip(
            NON_COUNT_FILES
            | FIFTY_STOP_FILES
            | {"States.zip": create_zip(STATE_FILES)}
            | {"MigrantNonBreeder.zip": create_zip({"MigrantSummary.csv": MIGRANTS})}
        )
    },
    "extracted beside the archives": FILES
    | {"States.zip": create_zip(STATE_FILES), "MigrantSummary.csv": MIGRANTS}
    | {"Routes (1).csv": FILES["Routes.csv"], "notes.csv": b"a,b\n"},
    "a state twice under two names": FILES | {"States/Copy.csv": FILES["States/State1.csv"]},
    "50-stop files only": NON_COUNT_FILES | FIFTY_STOP_FILES,
    "other letter case, and legacy column names": {
        name.upper(): content.replace(b"Latitude,Longitude", b"Lati,Longi").lower()
        for name, content in FILES.items()
        if "Species" not in name
    }
    | {"specieslist.CSV": FILES["SpeciesList.csv"]},
    "semicolons and decimal commas": transform_files(
        lambda content: content.replace(b",", b";").replace(b".", b",")
    ),
    "quoted, with row names": transform_files(quote_fields),
    "shuffled": transform_files(shuffle_lines),
    "a title, a byte-order mark and empty rows": transform_files(
        lambda content: b"\xef\xbb\xbfMy copy\r\n" + content.replace(b"\n", b"\n,,,\r\n\r\n")
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_yields_the_same_counts(tmp_path, layout):
    study = StudyHarness(tmp_path, LAYOUTS[layout])
    assert "Northern Bobwhite (Colinus virginianus)" in check_bbs(study.settings)[-1]
    assert get_counts(study) == EXPECTED_COUNTS
    assert study.table(BBS_MALFORMED_ROWS).empty


def omit_files(name):
    return {key: content for key, content in FILES.items() if not key.startswith(name)}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (omit_files("Weather"), "no Weather file; it contains Routes.csv, SpeciesList.csv, States"),
        (omit_files("SpeciesList"), "no SpeciesList file"),
        (omit_files("States") | {"MigrantSummary.csv": MIGRANTS}, "no count files"),
        (FILES | {"States/State2.csv": b"<html>Busy"}, r"State2.csv: the header lacks CountryNum"),
        (
            transform_files(lambda c: c.replace(b"ObsN", b"Who")),
            "Weather.csv: the header lacks ObsN",
        ),
        (
            NON_COUNT_FILES | {"States.zip": create_zip(STATE_FILES)[:200]},
            "States.zip.*truncated or corrupt",
        ),
        (FILES | {"old/routes.csv": FILES["Routes.csv"][:-9]}, "mixes releases"),
        (FILES | {"States/State2.csv": b"x" * 10**6}, "line 1: longer than the limit"),
    ],
)
def test_preflight_rejects_invalid_release(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        check_bbs(StudyHarness(tmp_path, files).settings)


def edit_lines(name, replacements):
    lines = FILES[name].split(b"\r\n")
    for number, edit in replacements.items():
        lines[number - 1] = edit(lines[number - 1])
    return FILES | {name: b"\r\n".join(lines)}


def test_malformed_count_is_listed_and_not_zero_filled(tmp_path):
    edits = {
        3: lambda line: line.rstrip()[:-1] + b"2.5",  # bobwhite on route 1 in 2010
        4: lambda line: line.replace(b"07610", b'"x'),  # an unparsable code on route 1 in 2011
        5: lambda line: line + b",7",  # a robin, which does not affect bobwhite
    }
    study = StudyHarness(tmp_path, edit_lines("States/State1.csv", edits))
    assert study.table(BBS_MALFORMED_ROWS).to_numpy().tolist() == [
        ["States/State1.csv", 3, "SpeciesTotal is missing or not valid"],
        ["States/State1.csv", 4, "AOU is missing or not valid"],
        ["States/State1.csv", 5, "11 fields under a header of 10"],
    ]
    unknown = {("840-01-001", 2010): None, ("840-01-001", 2011): None}
    assert get_counts(study) == EXPECTED_COUNTS | unknown
    assert study.audit(BBS_ZERO_FILLED, "bbs_count_rows")["well formed"] == (24, 21)


@pytest.mark.parametrize("field", [b'"NULL', b'NULL"', b'"NU"LL', b'"a, ""b"""', b"\0"])
def test_quotes_in_an_unused_field_do_not_affect_other_fields_or_lines(tmp_path, field):
    edits = dict.fromkeys([3, 6], lambda line: line.replace(b"NULL", field))
    study = StudyHarness(tmp_path, edit_lines("States/State1.csv", edits))
    assert get_counts(study) == EXPECTED_COUNTS
    assert study.audit(BBS_ZERO_FILLED, "bbs_count_rows")["well formed"] == (24, 24)


def test_too_many_malformed_rows_are_rejected(tmp_path):
    files = edit_lines("Weather.csv", dict.fromkeys(range(2, 6), lambda line: line[:20]))
    with pytest.raises(InputError, match=r"Weather.csv: 4 of 16 rows are malformed \(line 2: "):
        get_counts(StudyHarness(tmp_path, files))


def test_header_only_table_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"Weather\.csv: no usable row"):
        get_counts(StudyHarness(tmp_path, FILES | {"Weather.csv": factories.RUNS_HEADER.encode()}))


def test_file_truncated_mid_line_is_rejected(tmp_path):
    files = FILES | {"States/State2.csv": FILES["States/State2.csv"][:-20]}
    with pytest.raises(InputError, match=r"State2\.csv: the file is truncated"):
        get_counts(StudyHarness(tmp_path, files))


def test_line_numbers_are_continuous_across_blocks(tmp_path):
    rng = random.Random(4)
    lines = [f"{n}:{'x' * rng.randrange(9)}" for n in range(1, 200)]
    (tmp_path / "a.csv").write_bytes("\r\n".join(lines).encode())
    for length in range(1, 40):
        numbered = [
            (number, line)
            for first, block in read_line_blocks(Member(tmp_path / "a.csv"), length)
            for number, line in enumerate(block, first)
            if line
        ]
        assert numbered == list(enumerate(lines, 1))
