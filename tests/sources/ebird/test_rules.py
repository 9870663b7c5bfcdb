"""The filters, shared checklists, subspecies, solar time and the audit."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from birdint_models.errors import InputError
from birdint_models.sources.ebird import scanner
from birdint_models.sources.ebird.positions import HEX_SPACING_M, compute_hex_ids
from birdint_models.species import Species
from tests.sources.ebird.factories import BOBWHITE, ROBIN, Project, create_checklist, create_record


def test_each_filter_at_its_threshold(project):
    passing = [
        dict(date="2010-06-01", minutes=299, km=4.999, party=9),
        dict(date="2019-07-31", state="CA-ON", protocol="Stationary", km=""),
    ]
    failing = {
        "sampling rows: in June or July": [dict(date="2015-05-31"), dict(date="2015-08-01")],
        "sampling rows: in the US or Canada": [dict(state="MX-SON"), dict(state="NA-KH")],
        "checklists: in the study years": [dict(date="2009-07-31"), dict(date="2020-06-01")],
        "checklists: complete": [dict(complete=0)],
        "checklists: Stationary or Traveling": [
            dict(protocol=name) for name in ("Incidental", "Area", "Stationary (2 band, 25m)")
        ],
        "checklists: with time, duration, distance and party size": [
            {field: ""} for field in ("time", "minutes", "km", "party")
        ],
        "checklists: under 5 hours": [dict(minutes=300)],
        "checklists: under 5 km": [dict(km=5)],
        "checklists: under 10 observers": [dict(party=10)],
    }
    overrides = itertools.chain(passing, *failing.values())
    kept = project.write_download(
        [create_checklist(n, **c) for n, c in enumerate(overrides)], []
    ).get_checklists()
    assert kept[["distance_km", "week", "is_stationary"]].to_dict("split")["data"] == [
        [4.999, 1, False],
        [0, 9, True],
    ]
    assert project.get_removed_counts() == {step: len(rows) for step, rows in failing.items()}


@pytest.mark.parametrize(
    ("override", "name"),
    [
        (dict(date="2015-01-01"), "in June or July"),
        (dict(date="2022-06-01"), "in the study years"),
        (dict(complete=0), "complete"),
    ],
)
def test_error_names_the_filter_that_removes_all_rows(project, override, name):
    project.write_download([create_checklist(1, **override)], [])
    with pytest.raises(InputError, match=f'the filter "{name}" removes all 1 '):
        project.get_checklists()


def test_shared_checklists(project):
    copies = [
        create_checklist(5, group="G1", observer="obsr1", complete=0),
        create_checklist(99999999, group="G1", observer="obsr2", minutes=20),
        create_checklist(100000001, group="G1", observer="obsr3", minutes=40),
        *(create_checklist(number, group=f"G{number // 10}") for number in (20, 21, 30, 31)),
    ]
    records = [
        create_record(copies[1], 3, subspecies="a"),
        create_record(copies[1], 2, subspecies="b"),
    ]
    records += [create_record(copies[2], 9), create_record(copies[4], 6)]
    records += [create_record(copies[5], "X"), create_record(copies[6], 8)]
    assert project.write_download(copies, records).get_counts() == {"G1": 5, "G2": 6, "G3": "X"}
    assert project.get_checklists().loc["G1", ["observer_id", "duration_min"]].tolist() == [2, 20]


def test_subspecies_roll_up_uses_the_file_columns(project):
    pigeon = Species("Rock Pigeon", "Columba livia", (3131,))
    one, two, three, four = checklists = [create_checklist(number) for number in (1, 2, 3, 4)]
    records = [
        create_record(one, 2),
        create_record(one, 2, category="issf", subspecies="Colinus virginianus novus"),
        create_record(
            one, 7, common="Northern Bobwhite x Scaled Quail (hybrid)", scientific="C. x C."
        ),
        create_record(two, 3),
        create_record(two, "X", category="form", subspecies="Colinus virginianus alter"),
        create_record(three, 0),
        create_record(four, 30, category="domestic"),
        create_record(four, 12, pigeon, category="domestic"),
        create_record(create_checklist(404), 1),
    ]
    assert project.write_download(checklists, records).get_counts() == {"S1": 4, "S2": "X"}
    assert project.get_removed_counts() == {
        "records: not a domestic type": 1,
        "records: not a count of 0": 1,
        "records: subspecies added up": 2,
        "records: on a checklist in the sampling file": 1,
    }
    assert project.get_counts(species=pigeon) == {"S4": 12}


def test_names_that_differ_between_taxonomies(project):
    project.write_download(
        [create_checklist(1)],
        [create_record(create_checklist(1), 2), create_record(create_checklist(1), 5, ROBIN)],
    )
    assert project.get_counts(species=replace(BOBWHITE, scientific_name="Ortyx virginiana")) == {
        "S1": 2
    }
    assert project.get_counts(species=replace(BOBWHITE, ebird_names=("AMERICAN ROBIN",))) == {
        "S1": 5
    }
    both = replace(BOBWHITE, ebird_names=("Turdus migratorius", "Northern Bobwhite"))
    assert project.get_counts(species=both) == {"S1": 7}
    with pytest.raises(InputError, match="under the name Nothern Bobwhite"):
        project.get_counts(
            species=replace(BOBWHITE, ebird_names=("American Robin", "Nothern Bobwhite"))
        )
    for changed in ({"scientific_name": "Colinus old"}, {"name": "Eastern Bobwhite"}):
        with pytest.raises(InputError, match=r"shares only one of its names.*ebird_name"):
            project.get_counts(species=replace(BOBWHITE, **changed))
    with pytest.raises(InputError, match=r"similar names there: Northern Bobwhite.*ebird_name"):
        project.get_counts(species=Species("Northern Bobwite", "Ortyx old", (1,)))


def test_escapees_and_unapproved_records_are_excluded_and_audited(project):
    checklists = [create_checklist(number) for number in range(1, 5)]
    flags = [{"exotic": "X"}, {"approved": 0}, {"exotic": "N"}, {"exotic": "P", "approved": 1}]
    project.write_download(
        checklists, [create_record(c, **f) for c, f in zip(checklists, flags, strict=True)]
    )
    assert project.get_counts() == {"S3": 1, "S4": 1}
    assert project.get_removed_counts() == {"records: not an escapee": 1, "records: approved": 1}
    assert len(project.get_counts(drop_escapees=False, drop_unapproved=False)) == 4


@pytest.mark.parametrize("final_newline", [b"\n", b""])
def test_rows_with_trimmed_trailing_fields_are_read(project, final_newline):
    checklists = [create_checklist(1), create_checklist(2, group="G9"), create_checklist(3)]
    project.write_download(
        checklists, [create_record(row, 4, approved=1, reviewed=0) for row in checklists]
    )
    for path in project.ebird_directory.iterdir():
        path.write_bytes(
            b"\n".join(map(bytes.rstrip, path.read_bytes().splitlines())) + final_newline
        )
    assert project.get_counts() == {"S1": 4, "G9": 4, "S3": 4}
    assert project.get_removed_counts() == {}


def test_solar_time_uses_the_time_zone_of_the_position(project):
    locations = [  # latitude, longitude, clock hour, hours from UTC in summer
        (39.77, -86.16, 6, -4),  # Indianapolis
        (42.36, -71.06, 6, -4),  # Boston
        (33.45, -112.07, 6, -7),  # Phoenix keeps standard time
        (50.45, -104.61, 6, -6),  # and so does Regina
        (47.56, -52.71, 6, -2.5),  # St. John's
        (39.77, -86.16, 0, -4),  # before solar midnight
        (52.9, 173.2, 6, -9),  # Attu, beyond the date line
    ]
    rows = [
        create_checklist(number, latitude=latitude, longitude=longitude, time=f"{hour:02}:00:00")
        for number, (latitude, longitude, hour, _) in enumerate(locations)
    ]
    expected = [(hour - offset + longitude / 15) % 24 for _, longitude, hour, offset in locations]
    solar = project.write_download(rows, []).get_checklists()["solar_seconds"]
    assert solar.to_numpy() / 3600 == pytest.approx(expected)


def test_hex_ids_match_nearest_lattice_point():
    points = np.random.default_rng(0).uniform(-30_000, 30_000, (20_000, 2))
    lattice_indices = np.array(list(itertools.product(range(-15, 16), repeat=2)))
    centres = HEX_SPACING_M * lattice_indices @ np.array([[1, 0], [0.5, np.sqrt(0.75)]])
    nearest = KDTree(centres).query(points)[1]
    assert len(set(compute_hex_ids(*centres.T))) == len(centres)
    assert (compute_hex_ids(*points.T) == compute_hex_ids(*centres.T)[nearest]).all()


def test_bbs_stops_entered_in_ebird_are_excluded(project):
    stop = dict(protocol="Stationary", km="", minutes=3)
    rows = [create_checklist(number, **stop) for number in range(40)]
    rows += [create_checklist(100), create_checklist(101, **stop, date="2015-06-11")]
    rows += [create_checklist(200 + number, **stop, observer="obsr8") for number in range(39)]
    project.write_download(rows, []).write_download(rows, [], "ebd_US_relMay-2024")
    assert len(project.get_checklists()) == 41
    assert project.get_removed_counts()["checklists: not a BBS stop"] == 40
    assert len(project.get_checklists(drop_bbs_stops=False)) == 81


def test_only_changed_files_trigger_a_rescan(project, monkeypatch):
    project.write_download(
        [create_checklist(1)],
        [create_record(create_checklist(1)), create_record(create_checklist(1), 5, ROBIN)],
    ).get_counts()
    scans, original_scan = [], scanner.scan_files
    monkeypatch.setattr(
        scanner, "scan_files", lambda *arguments: scans.append(original_scan(*arguments))
    )
    overrides = dict(years=(2014, 2016), seed=2, subsampling="paper", drop_bbs_stops=False)
    assert project.get_counts(species=ROBIN, **overrides) == {"S1": 5}
    assert not scans
    assert project.write_download(
        [create_checklist(22)], [create_record(create_checklist(22))]
    ).get_counts() == {"S22": 1}
    assert len(scans) == 2


def compute_reference_counts(copies, records):
    """A reference implementation of the documented rules."""
    checklist_id_by_copy = {copy["id"]: copy["group"] or copy["id"] for copy in copies}
    usable = {
        checklist_id_by_copy[copy["id"]] for copy in copies if copy["complete"] and copy["km"] < 5
    }
    counts = {}
    for copy in sorted(copies, key=lambda copy: int(copy["id"][1:])):
        copy_counts = [row["count"] for row in records if row["id"] == copy["id"]]
        if copy_counts and checklist_id_by_copy[copy["id"]] in usable:
            counts.setdefault(
                checklist_id_by_copy[copy["id"]], "X" if "X" in copy_counts else sum(copy_counts)
            )
    return usable, counts


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_shuffled_downloads_match_reference_implementation(tmp_path, seed):
    rng = random.Random(seed)
    copies = [
        create_checklist(
            number,
            rng.choice(["US-KS", "US-NE"]),
            group=rng.choice(["", f"G{rng.randrange(40)}"]),
            complete=int(rng.random() < 0.8),
            km=rng.randrange(7),
            minutes=rng.randrange(4, 200),
        )
        for number in rng.sample(range(2000), 300)
    ]
    records = [
        create_record(copy, rng.choice([1, 1, 2, 5, "X"]), subspecies=subspecies)
        for copy in copies
        for subspecies in rng.sample(["", "a", "b"], rng.choice([0, 0, 1, 1, 3]))
    ]
    single_download = Project(tmp_path / "single").write_download(copies, records)
    overlapping_downloads = Project(tmp_path / "overlapping")
    for region, stem in (("US", "ebd_US_norbob_relMay-2024"), ("US-KS", "ebd_US-KS_relMay-2024")):
        regional_rows = (
            [r for r in rows if r["state"].startswith(region)] for rows in (copies, records)
        )
        overlapping_downloads.write_download(
            *(rng.sample(rows, len(rows)) for rows in regional_rows), stem
        )

    usable, counts = compute_reference_counts(copies, records)
    assert single_download.get_counts() == overlapping_downloads.get_counts() == counts
    assert set(single_download.get_checklists().index) == usable
    assert single_download.get_checklists().equals(overlapping_downloads.get_checklists())
    for row_label, n_remaining in (("checklists", len(usable)), ("records", len(counts))):
        filter_counts = [
            row for row in overlapping_downloads.get_audit_rows() if row.step.startswith(row_label)
        ]
        assert all(
            row.rows_out == after.rows_in for row, after in itertools.pairwise(filter_counts)
        )
        assert filter_counts[-1].rows_out == n_remaining


def test_country_code_ignores_case_and_padding(project):
    checklists = [
        create_checklist(n) | {"country": code} for n, code in enumerate(["us", " US", "Ca"])
    ]
    assert len(project.write_download(checklists, []).get_checklists()) == 3
