"""The season and effort limits are settings, of the study or of a species."""

from dataclasses import replace

import pytest
from pydantic import ValidationError

from birdint_models.engine.manifests import read_current_manifests
from birdint_models.seasons import list_season_days
from birdint_models.settings import EbirdSettings, SpeciesSettings
from birdint_models.sources.ebird.staging import EBIRD_SAMPLING_ROWS
from birdint_models.sources.ebird.steps import EBIRD_CHECKLISTS, EBIRD_EXCLUDED_CHECKLISTS
from tests.sources.bbs.factories import materialize_table
from tests.sources.ebird.factories import Project, create_checklist, create_record

CHECKLISTS = [
    create_checklist(1),
    create_checklist(2, date="2015-05-25"),
    create_checklist(3, date="2015-07-20"),
    create_checklist(4, minutes=400),
    create_checklist(5, km=8),
    create_checklist(6, party=12),
]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).write_download(CHECKLISTS, [create_record(c) for c in CHECKLISTS])


def create_partition(project, species_limits=(), **limits):
    partition, options = project.create_partition(), SpeciesSettings(**dict(species_limits))
    sections = {"ebird": EbirdSettings(**limits), "species": {"Another": options}}
    return replace(partition, settings=partition.settings.model_copy(update=sections))


def list_checklists(partition, step=EBIRD_CHECKLISTS):
    return [int(text[1:]) for text in materialize_table(step, partition)["checklist_id"]]


def test_only_a_season_with_new_months_needs_a_new_scan(project):
    changes = [
        ({}, [1, 3], True),
        ({"max_duration_min": 401, "max_observers": 13}, [1, 3, 4, 6], False),
        ({"season": ("06-05", "06-15"), "max_distance_km": 9}, [1, 5], False),
        ({"season": ("05-20", "06-30")}, [1, 2], True),
        ({}, [1, 3], False),
    ]
    for limits, expected, needs_scan in changes:
        partition = create_partition(project, **limits)
        assert (not read_current_manifests([EBIRD_SAMPLING_ROWS], partition)) == needs_scan
        assert list_checklists(partition) == expected


def test_one_species_limits_leave_the_others_checklists_alone(project):
    limits = {"season": ("05-20", "06-30"), "max_distance_km": 9}
    partition = create_partition(project, limits)
    assert list_checklists(partition) == [1, 2, 3, 5]
    assert list_checklists(partition, EBIRD_EXCLUDED_CHECKLISTS) == [2, 5]
    species = replace(partition.species, ebird_limits=tuple(limits.items()))
    assert list_checklists(partition.select_species(species), EBIRD_EXCLUDED_CHECKLISTS) == [3]


def test_season_may_span_the_new_year():
    assert list_season_days(("12-30", "01-02")) == (101, 102, 1230, 1231)


@pytest.mark.parametrize(
    ("season", "expected_message"),
    [
        (("12-01", "02-28"), "does not overlap the BBS's"),
        (("06-31", "07-01"), "not a month and day"),
    ],
)
def test_bad_season_is_refused(season, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        EbirdSettings(season=season)
