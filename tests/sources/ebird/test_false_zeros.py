"""A checklist becomes a zero only where the downloads would have shown the species."""

import pytest

from birdint_models.errors import InputError
from birdint_models.sources.ebird import preflight
from birdint_models.sources.ebird.steps import EBIRD_DETECTIONS
from birdint_models.species import Species
from tests.sources.ebird.factories import (
    ROBIN,
    create_checklist,
    create_record,
    format_observation_file,
    format_sampling_file,
)

STATES = ("US-KS", "US-NE", "CA-ON")
CHECKLISTS = [
    create_checklist(
        1000 * (10 * year + state_index) + number, state, date=f"{year}-06-10", county=county
    )
    for year in (2014, 2015, 2016)
    for state_index, state in enumerate(STATES)
    for number, county in enumerate([f"{state}-001"] * 30 + [f"{state}-003"] * 30)
]
WORLD_SAMPLING = "ebd_sampling_relMay-2024.txt"


def select_checklists(region="", last_year=2016):
    return [
        row
        for row in CHECKLISTS
        if row["county"].startswith(region) and int(row["date"][:4]) <= last_year
    ]


def create_bobwhite_records(checklists):
    return [create_record(row) for row in checklists[::2]]


def create_robin_records(checklists):
    return [create_record(row, species=ROBIN) for row in checklists]


def write_with_world_sampling(project, name, records):
    project.write_file(WORLD_SAMPLING, format_sampling_file(CHECKLISTS))
    return project.write_file(name, format_observation_file(records))


def assert_rejected(project, message, *, in_preflight, **options):
    """The build must also raise, since the preflight can be skipped."""
    if in_preflight:
        with pytest.raises(InputError, match=message):
            project.run_preflight(**options)
    with pytest.raises(InputError, match=message):
        project.materialize_table(EBIRD_DETECTIONS, **options)


def test_missing_files_are_rejected(project):
    assert_rejected(project, "contains no eBird observation or sampling file", in_preflight=True)
    project.write_file("ebd_relMay-2024.txt", format_observation_file([]))
    assert_rejected(project, "no sampling file", in_preflight=True)
    project.write_file("ebd_relMay-2024.txt", format_sampling_file([]))
    assert_rejected(project, "no observation file", in_preflight=True)


def test_region_without_sampling_file_is_rejected(project):
    project.write_download(
        select_checklists("US-KS"),
        create_bobwhite_records(select_checklists("US-KS")),
        "ebd_US-KS_smp_relMay-2024",
    )
    project.write_file(
        "ebd_US-NE_relMay-2024.txt",
        format_observation_file(create_bobwhite_records(select_checklists("US-NE"))),
    )
    with pytest.raises(InputError, match="no sampling file covers US-NE"):
        project.run_preflight()


def test_error_names_both_mismatched_releases(project):
    write_with_world_sampling(project, "ebd_relApr-2024.txt", create_bobwhite_records(CHECKLISTS))
    assert_rejected(project, "is Apr-2024;.* is May-2024", in_preflight=True)


def test_species_missing_from_download_is_rejected(project, monkeypatch):
    monkeypatch.setattr(preflight, "HEAD_BYTES", 5000)
    project.write_download(
        CHECKLISTS, create_robin_records(CHECKLISTS), "ebd_amerob_smp_relMay-2024"
    )
    assert_rejected(project, "no in-season record of Northern Bobwhite", in_preflight=True)


def test_species_after_file_head_is_found_by_the_scan(project, monkeypatch):
    monkeypatch.setattr(preflight, "HEAD_BYTES", 5000)
    project.write_download(
        CHECKLISTS, create_robin_records(CHECKLISTS) + create_bobwhite_records(CHECKLISTS)
    )
    assert len(project.get_counts()) == 270


def test_sensitive_species_requires_sensitive_file(project):
    owl = Species("Long-eared Owl", "Asio otus", (3660,))
    project.write_download(
        CHECKLISTS, [*create_robin_records(CHECKLISTS), create_record(CHECKLISTS[-1], 1, owl)]
    )
    assert_rejected(project, "withholds records of Long-eared Owl", in_preflight=True, species=owl)
    project.write_file(
        "ebd_sensitive_relMay-2024.txt",
        format_observation_file([create_record(CHECKLISTS[0], 1, owl)]),
    )
    assert len(project.get_counts(species=owl)) == 2


@pytest.mark.parametrize(
    ("region", "uncovered"), [("US", "CA-ON"), ("US-KS", "US-NE"), ("US-KS-001", "US-KS-003")]
)
def test_sampling_regions_beyond_observation_file_name_are_rejected(project, region, uncovered):
    write_with_world_sampling(
        project,
        f"ebd_{region}_norbob_relMay-2024.txt",
        create_bobwhite_records(select_checklists(region)),
    )
    assert_rejected(project, f"{WORLD_SAMPLING}: .*{uncovered}.* false zeros", in_preflight=True)


def test_world_file_coverage_is_inferred_from_name_if_head_is_outside_study(project, monkeypatch):
    monkeypatch.setattr(preflight, "HEAD_BYTES", 2000)
    project.write_file(
        "ebd_US_norbob_relMay-2024.txt",
        format_observation_file(create_bobwhite_records(select_checklists("US"))),
    )
    project.write_file(
        WORLD_SAMPLING, format_sampling_file([create_checklist(1, "AD-02")] * 50 + CHECKLISTS)
    )
    assert_rejected(project, "CA-ON", in_preflight=True)


def test_uncovered_months_are_rejected_only_within_study_years(project):
    name = "ebd_norbob_201001_201512_relMay-2024.txt"
    write_with_world_sampling(
        project, name, create_bobwhite_records(select_checklists(last_year=2015))
    )
    assert_rejected(project, r"\(2016-06 to 2016-06\)", in_preflight=True)
    assert len(project.get_counts(years=(2010, 2015))) == 180


@pytest.mark.parametrize(
    ("name", "records", "uncovered"),
    [
        ("birds.txt", create_bobwhite_records(select_checklists("US")), "CA-ON"),
        ("birds.txt", create_bobwhite_records(select_checklists(last_year=2015)), "2016-06"),
        ("ebd_relMay-2024.txt", create_bobwhite_records(select_checklists("US-KS")), "US-NE"),
        (
            "ebd_relMay-2024.txt",
            create_robin_records(select_checklists("US"))
            + create_bobwhite_records(select_checklists("US")),
            "CA-ON",
        ),
        (
            "ebd_norbob_relMay-2024.txt",
            create_bobwhite_records(select_checklists(last_year=2014)),
            "2015-06 to 2016-06",
        ),
    ],
    ids=["renamed country", "renamed years", "filtered to a state", "all species", "ends abruptly"],
)
def test_rows_covering_less_than_the_file_name_are_rejected(project, name, records, uncovered):
    assert_rejected(
        write_with_world_sampling(project, name, records), uncovered, in_preflight=False
    )


def test_region_covered_only_for_another_species_is_rejected(project):
    kansas, nebraska = select_checklists("US-KS"), select_checklists("US-NE")
    project.write_download(
        kansas, create_bobwhite_records(kansas), "ebd_US-KS_norbob_smp_relMay-2024"
    )
    project.write_download(
        nebraska, create_robin_records(nebraska), "ebd_US-NE_amerob_smp_relMay-2024"
    )
    assert_rejected(project, "US-NE.* Northern Bobwhite do not cover", in_preflight=True)


def test_true_absence_from_a_region_is_accepted(project):
    write_with_world_sampling(
        project,
        "ebd_US_norbob_relMay-2024.txt",
        create_bobwhite_records(select_checklists("US-KS")),
    )
    project.write_file("ebd_CA_norbob_relMay-2024.txt", format_observation_file([]))
    assert len(project.get_counts()) == 90
    (project.ebird_directory / "ebd_CA_norbob_relMay-2024.txt").unlink()
    project.write_file(
        "ebd_CA_relMay-2024.txt",
        format_observation_file(create_robin_records(select_checklists("CA"))),
    )
    assert len(project.get_counts()) == 90
    assert len(project.get_checklists()) == len(CHECKLISTS)


def test_gradual_decline_to_zero_is_accepted(project):
    records = create_bobwhite_records(select_checklists(last_year=2014)) + create_bobwhite_records(
        CHECKLISTS[180:184]
    )
    assert (
        len(write_with_world_sampling(project, "ebd_norbob_relMay-2024.txt", records).get_counts())
        == 92
    )


def test_orphan_observations_are_audited_without_logging_ids(project, caplog):
    project.write_file(
        "ebd_relMay-2024.txt", format_observation_file(create_bobwhite_records(CHECKLISTS))
    )
    project.write_file(
        "ebd_US-KS_relMay-2024_sampling.txt", format_sampling_file(select_checklists("US-KS"))
    )
    assert len(project.get_counts()) == 90
    assert project.get_removed_counts() == {"records: on a checklist in the sampling file": 180}
    assert (
        "180 checklists" in caplog.text and select_checklists("US-NE")[0]["id"] not in caplog.text
    )


def test_preflight_describes_the_files(project):
    project.write_download(
        CHECKLISTS, create_bobwhite_records(CHECKLISTS), "ebd_norbob_201001_201912_relMay-2024"
    )
    assert "release May-2024, all regions, 201001 to 201912, norbob" in project.run_preflight()[0]


OWL = Species("Long-eared Owl", "Asio otus", (3660,))


def test_sensitive_file_is_required_for_each_withheld_region(project):
    project.write_download(CHECKLISTS, create_robin_records(CHECKLISTS))
    for state in ("US-KS", "US-NE"):
        owls = format_observation_file([create_record(select_checklists(state)[0], 1, OWL)])
        project.write_file(f"ebd_sensitive_relMay-2024_{state}.txt", owls)
        if state == "US-KS":
            assert_rejected(project, r"from US-NE.*withholds", in_preflight=True, species=OWL)
    assert len(project.get_counts(species=OWL)) == 2


@pytest.mark.parametrize("stem", ["ebd_US-KS_smp_relMay-2024", "renamed"])
def test_truncated_all_species_file_is_rejected(project, stem):
    checklists = [
        create_checklist(number, date=f"{2014 + number % 3}-06-10") for number in range(300)
    ]
    project.write_download(
        checklists,
        create_robin_records(checklists[:60]) + create_bobwhite_records(checklists[:60]),
        stem,
    )
    assert_rejected(project, "240 of 300 complete checklists have no row", in_preflight=False)
    project.write_download(
        checklists,
        create_robin_records(checklists[::5]) + create_bobwhite_records(checklists[::5]),
        stem,
    )
    assert len(project.get_counts()) == 30


@pytest.mark.parametrize("n_observers", [1, 10])
def test_county_without_rows_is_rejected_unless_it_has_one_observer(project, n_observers):
    unreported = [
        create_checklist(n, county="US-KS-005", observer=f"obsr{n % n_observers}")
        for n in range(25)
    ]
    project.write_download(
        CHECKLISTS + unreported,
        create_robin_records(CHECKLISTS) + create_bobwhite_records(CHECKLISTS),
    )
    if n_observers == 1:
        assert len(project.get_counts()) == 270
    else:
        assert_rejected(project, "US-KS-005 in 2015", in_preflight=False)


def test_single_species_file_truncated_at_a_county_is_rejected(project):
    checklists = [create_checklist(n, county=f"US-KS-{n:03}") for n in range(1, 200, 2)]
    project.write_download(
        checklists, create_bobwhite_records(checklists[:60]), "ebd_US-KS_norbob_relMay-2024"
    )
    assert_rejected(project, "up to US-KS-117, and from none of the next 41", in_preflight=False)
    project.write_download(
        checklists, create_bobwhite_records(checklists[:-4]), "ebd_US-KS_norbob_relMay-2024"
    )
    assert len(project.get_counts()) == 48


@pytest.mark.parametrize("is_range_edge", [False, True])
def test_missing_state_is_distinguished_from_range_edge(project, is_range_edge):
    checklists = [
        create_checklist(
            100 * column + row,
            "US-KS" if row < 8 else "US-NE",
            longitude=-101.8 + column / 2,
            latitude=36.2 + row / 2,
        )
        for column in range(14)
        for row in range(14)
    ]
    northern_limit = 38.5 if is_range_edge else 40
    records = [create_record(row) for row in checklists if row["latitude"] < northern_limit]
    project.write_download(checklists, records, "ebd_US_norbob_smp_relMay-2024")
    if not is_range_edge:
        assert_rejected(project, "no record of Northern Bobwhite in US-NE", in_preflight=False)
        project.write_file("ebd_US-NE_norbob_relMay-2024.txt", format_observation_file([]))
    assert len(project.get_counts()) == len(records)
