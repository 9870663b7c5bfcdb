import pytest

from birdint_models.errors import InputError
from birdint_models.sources.bbs.species_list import resolve_species
from tests.sources.bbs.factories import StudyHarness, format_species_csv, format_species_txt

SPECIES_LIST_FILES = [
    {"SpeciesList.csv": format_species_csv()},
    {"SpeciesList.txt": format_species_txt()},
]


def resolve_names(directory, names, files=SPECIES_LIST_FILES[0], **sections):
    return resolve_species(StudyHarness(directory, files, names, **sections).settings)


@pytest.mark.parametrize("files", SPECIES_LIST_FILES, ids=["csv", "txt"])
def test_all_spellings_resolve_to_one_species(tmp_path, files):
    names = ["BAIRD\N{RIGHT SINGLE QUOTATION MARK}S  sparrow ", "centronyx bairdii", 5460, "05460"]
    [species] = resolve_names(tmp_path, names, files)
    assert (species.name, species.scientific_name) == ("Baird's Sparrow", "Centronyx bairdii")


def test_forms_are_lumped_but_sister_species_are_not(tmp_path):
    flicker, meadowlark = resolve_names(
        tmp_path, ["Northern Flicker", 4130, "Colaptes auratus", 5010]
    )
    assert flicker.aou_codes == (4123, 4120, 4125, 4130)
    assert meadowlark.aou_codes == (5010,)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Nothern Bobwite", "Did you mean 'Northern Bobwhite'"),
        ("Meadowlark", "'Eastern Meadowlark' or 'Western Meadowlark'|'Western Meadowlark' or"),
        (12345, "no species is named 12345"),
        ("", "no species is named ''"),
    ],
)
def test_unknown_name_is_rejected_with_suggestions(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        resolve_names(tmp_path, [name])


def test_default_options_and_their_overrides(tmp_path):
    names = ["Canada Goose", "American Woodcock"]

    def resolve_options(**sections):
        return [
            (s.flocking, s.use_sgs, s.ebird_names)
            for s in resolve_names(tmp_path, names, **sections)
        ]

    assert resolve_options() == [(True, False, ()), (False, False, ())]
    assert resolve_options(data={"sgs": "sgs.csv"}) == [(True, False, ()), (False, True, ())]
    options = {"1720": {"flocking": False}, "scolopax minor": {"ebird_name": "Timberdoodle"}}
    assert resolve_options(options=options) == [
        (False, False, ()),
        (False, False, ("Timberdoodle",)),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Canada Gose": {}}, "Did you mean 'Canada Goose'"),
        ({"1720": {}, "Canada Goose": {}}, "Merge them"),
        ({"1720": {"use_sgs": True}}, "names no `sgs` file"),
        ({"1720": {"include_bcrs": [1], "exclude_bcrs": [1]}}, "both includes and excludes"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        resolve_names(tmp_path, [1720], options=options)
