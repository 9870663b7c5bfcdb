"""BBS species are counted under the correct eBird taxa, before and after splits."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from birdint_models.errors import InputError
from birdint_models.sources.bbs.species_list import SpeciesList
from birdint_models.sources.ebird.steps import EBIRD_SPECIES_TAXA
from birdint_models.sources.ebird.taxa import match_taxa
from birdint_models.sources.ebird.taxonomy import Taxon
from birdint_models.species import Species
from tests.sources.ebird.factories import (
    create_checklist,
    create_record,
    format_observation_file,
    format_sampling_file,
)

DATA_DIRECTORY = Path(__file__).parents[4] / "shared/data"
VIREO = Species("Warbling Vireo", "Vireo gilvus", (6270,))
EASTERN = Species("Eastern Warbling Vireo", "Vireo gilvus", ())
WESTERN = Species("Western Warbling Vireo", "Vireo swainsoni", ())
SLASH_TAXON = Species("Eastern/Western Warbling Vireo", "Vireo gilvus/swainsoni", ())


def test_daughter_taxa_and_their_slash_are_summed(project):
    checklists = [create_checklist(number) for number in range(1, 5)]
    rows = [(0, EASTERN), (0, WESTERN), (1, WESTERN), (2, SLASH_TAXON)]
    project.write_download(
        checklists, [create_record(checklists[index], 2, taxon) for index, taxon in rows]
    )
    assert project.get_counts(species=VIREO) == {"S1": 4, "S2": 2, "S3": 2}
    counted = project.materialize_table(EBIRD_SPECIES_TAXA, species=VIREO).set_index("common_name")[
        "n_rows"
    ]
    assert counted.to_dict() == {EASTERN.name: 1, WESTERN.name: 2, SLASH_TAXON.name: 1}
    assert WESTERN.name in project.run_preflight(VIREO)[-1]


def test_single_daughter_download_covers_only_states_without_the_other(project):
    east, west = create_checklist(1, "US-MO"), create_checklist(2, "US-OR")
    project.write_file(
        "ebd_US_eawvir1_relMay-2026.txt", format_observation_file([create_record(east, 1, EASTERN)])
    )
    project.write_file("ebd_US_relMay-2026_sampling.txt", format_sampling_file([east]))
    assert project.get_counts(species=VIREO) == {"S1": 1}
    project.write_file("ebd_US_relMay-2026_sampling.txt", format_sampling_file([east, west]))
    with pytest.raises(InputError, match=r"US-OR .* Western Warbling Vireo do not cover"):
        project.get_counts(species=VIREO)
    records = [create_record(west, 3, WESTERN), create_record(east, 2, WESTERN)]
    project.write_file("ebd_US_wewvir2_relMay-2026.txt", format_observation_file(records))
    assert project.get_counts(species=VIREO) == {"S1": 3, "S2": 3}


def test_extralimital_taxon_with_same_scientific_name_is_not_counted(project):
    gull = Species("Herring Gull", "Larus argentatus", (510,))
    european = create_record(create_checklist(1), 1, replace(gull, name="European Herring Gull"))
    american = create_record(
        create_checklist(2), 9, Species("American Herring Gull", "Larus smithsonianus", ())
    )
    project.write_download([create_checklist(1), create_checklist(2)], [european, american])
    assert project.get_counts(species=gull) == {"S2": 9}
    project.write_download([create_checklist(1), create_checklist(2)], [european])
    with pytest.raises(InputError, match="no in-season record of Herring Gull"):
        project.get_counts(species=gull)


@pytest.mark.skipif(not DATA_DIRECTORY.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("release", ["layouts/2020", "release-2026-excerpt"])
def test_every_bbs_species_is_found_in_the_current_taxonomy(release):
    taxonomy = pd.read_csv(DATA_DIRECTORY / "taxonomy/ebird-2026.csv.gz").query(
        "species_code == report_as"
    )
    by_word = {}
    for taxon in map(Taxon._make, taxonomy[["sci_name", "primary_com_name"]].to_numpy()):
        for word in (taxon.scientific_name.split()[0], taxon.common_name.split()[-1]):
            by_word.setdefault(word, set()).add(taxon)
    counted = {}
    for species in set(SpeciesList(DATA_DIRECTORY / "bbs" / release).by_code.values()):
        if not species.name.lower().startswith(("unid", "hybrid")):
            words = [*species.name.split(), species.scientific_name.split()[0], "Ardea"]
            candidates = sorted(set().union(*(by_word.get(word, ()) for word in words)))
            matches, conflicts = match_taxa(species, candidates)
            assert matches and not conflicts, species
            counted[species.aou_codes[0]] = {
                t.common_name for t in matches if "/" not in t.common_name
            }
    assert counted[6520] == {"Northern Yellow Warbler", "Mangrove Yellow Warbler"}
    assert counted[7240] == {"Sedge Wren"} and counted[550] == {"Short-billed Gull"}
    assert counted[2650] == {"Hudsonian Whimbrel"} and counted[3650] == {"American Barn Owl"}
    assert "Coppery-tailed Trogon" in counted[3890]
    assert ("Chihuahuan Meadowlark" in counted[5010]) == (5009 not in counted)
