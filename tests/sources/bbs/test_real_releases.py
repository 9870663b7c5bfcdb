"""Tests on real releases. Skipped unless ../shared/data exists."""

from pathlib import Path

import pytest

from birdint_models.engine.step import PartitionContext
from birdint_models.geography.regions import read_bcrs
from birdint_models.io.archives import Member
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.settings import Settings
from birdint_models.sources.bbs import scanner
from birdint_models.sources.bbs.species_list import SpeciesList, resolve_species
from birdint_models.sources.bbs.steps import BBS_ZERO_FILLED
from tests.sources.bbs.factories import materialize_table

DATA_DIRECTORY = Path(__file__).parents[4] / "shared/data"
pytestmark = pytest.mark.skipif(not DATA_DIRECTORY.exists(), reason="needs ../shared/data")


def create_settings(directory, name, species, regions="bcr.gpkg"):
    data = {"bbs": DATA_DIRECTORY / "bbs" / name, "regions": DATA_DIRECTORY / "regions" / regions}
    study = {"species": species, "years": [2010, 2019]}
    return Settings.model_validate({"data": data, "study": study}, context=directory)


def test_detection_counts_in_fourteen_states(tmp_path):
    expected = {
        "Canada Goose": 679,
        "Black-throated Blue Warbler": 244,
        "Northern Bobwhite": 203,
        "Loggerhead Shrike": 169,
        "Black-billed Cuckoo": 125,
        "American Woodcock": 12,
        "Upland Sandpiper": 3,
    }
    settings = create_settings(tmp_path, "fourteen-states", list(expected))
    for species in resolve_species(settings):
        counts = materialize_table(BBS_ZERO_FILLED, PartitionContext(settings, species))["count"]
        assert (len(counts), (counts > 0).sum()) == (1989, expected[species.name])


@pytest.mark.parametrize(
    ("name", "species", "n_runs"),
    [
        ("dickcissel", "Dickcissel", 13_569),
        ("scissor-tailed-flycatcher", "Tyrannus forficatus", 3_922),
        ("whip-poor-will", "Eastern Whip-poor-will", 28_694),
    ],
)
def test_extracts_are_zero_filled_and_ranges_retain_most_counts(tmp_path, name, species, n_runs):
    settings = create_settings(tmp_path, name, [species])
    partition = PartitionContext(settings, resolve_species(settings)[0])
    counts = materialize_table(BBS_ZERO_FILLED, partition)["count"]
    assert len(counts) == n_runs
    assert materialize_table(BBS_COUNTS, partition)["count"].sum() > 0.98 * counts.sum()


@pytest.mark.parametrize("year", ["2014", "2020", "2024"])
def test_species_lists_and_routes_of_other_releases(year):
    species_list = SpeciesList(DATA_DIRECTORY / "bbs/layouts" / year)
    assert (
        species_list.find_species("black-billed cuckoo").scientific_name
        == "Coccyzus erythropthalmus"
    )
    assert species_list.find_species("Junco hyemalis").name == "Dark-eyed Junco"
    [routes] = (DATA_DIRECTORY / "bbs/layouts" / year).glob("?outes.csv")
    assert len(scanner.locate_fields(Member(routes), scanner.ROUTE_FIELDS)[1]) == 6


def test_2025_map_retains_split_regions(tmp_path):
    bcrs = read_bcrs(create_settings(tmp_path, "dickcissel", [1], "bcr-2025.gpkg"))
    assert {"22", "BCR3N", "BCR3S"} <= set(bcrs.bcr_name)
