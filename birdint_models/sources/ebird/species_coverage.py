"""Determines which observation files would list a species, region by region."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from birdint_models.errors import InputError
from birdint_models.sources.ebird.coverage import MIN_TAXA_IN_ALL_SPECIES_FILE, RegionMonth
from birdint_models.sources.ebird.downloads import EbirdFile
from birdint_models.sources.ebird.file_names import get_state_code
from birdint_models.sources.ebird.taxa import TaxaByFile
from birdint_models.sources.ebird.taxonomy import STATES_BY_DAUGHTER_TAXON, Taxon, list_known_taxa
from birdint_models.species import Species

# The countries in which eBird withholds each species from ordinary downloads.
SENSITIVE_SPECIES = {
    "Asio otus": ("US",),
    "Centrocercus minimus": ("US", "CA"),
    "Falco rusticolus": ("US", "CA"),
    "Laterallus jamaicensis": ("US",),
    "Strix nebulosa": ("US", "CA"),
    "Strix occidentalis": ("US", "CA"),
    "Surnia ulula": ("US", "CA"),
    "Tympanuchus pallidicinctus": ("US", "CA"),
}


class CoverageRequirement(NamedTuple):
    """One of `files` must cover each unit whose region meets `applies_to`."""

    name: str
    files: list[EbirdFile]
    applies_to: Callable[[str], bool] = lambda region: True
    remedy: str = (
        "Download both kinds of file for the same regions and dates, or narrow `years`. If a file "
        "was renamed, restore eBird's name, which states its coverage."
    )


def require_sensitive_file(species: Species, files: list[EbirdFile]) -> None:
    if species.scientific_name in SENSITIVE_SPECIES and not any(
        file.request.is_sensitive for file in files
    ):
        raise InputError(
            f"{files[0].member.label}: eBird withholds records of {species.name} from ordinary "
            "downloads, which gives false zeros. Ask eBird for the sensitive species file "
            "(ebd_sensitive_rel...) and add it, or study the species with BBS alone."
        )


def list_requirements(
    species: Species, counted_taxa: list[Taxon], files: list[EbirdFile], taxa: TaxaByFile
) -> Iterator[CoverageRequirement]:
    yield CoverageRequirement(species.name, _select_files(counted_taxa, files, taxa))
    if countries := SENSITIVE_SPECIES.get(species.scientific_name):
        yield CoverageRequirement(
            species.name,
            [file for file in files if file.request.is_sensitive],
            lambda region: region[:2] in countries,
            "eBird withholds the species from ordinary downloads. Ask for the sensitive species "
            "file of those regions too, or use sampling files that exclude them.",
        )
    if species.ebird_names or not STATES_BY_DAUGHTER_TAXON.keys() & counted_taxa:
        return
    # A one-species download with no rows does not show which species was requested.
    empty_files = [file for file in files if file.request.species_code and not taxa.get(file.name)]
    for daughter in list_known_taxa(species):
        if states := STATES_BY_DAUGHTER_TAXON.get(daughter):
            yield CoverageRequirement(
                daughter.common_name,
                _select_files([daughter], files, taxa) + empty_files,
                lambda region, states=states: get_state_code(region) in states,  # type: ignore[misc]
                f"The BBS counts it as {species.name}. Add a download of it or, to count other "
                f'taxa alone, list them as `ebird_name` under [species."{species.name}"].',
            )


def enforce_requirement(
    requirement: CoverageRequirement,
    sampling_file: str,
    units: Collection[RegionMonth],
    covered_units: Mapping[str, set[RegionMonth]],
) -> None:
    """`units` are the sampling file's, and `covered_units` those of each observation file."""
    uncovered_units = {unit for unit in units if requirement.applies_to(unit.region)}
    uncovered_units = uncovered_units.difference(
        *(covered_units.get(file.name, ()) for file in requirement.files)
    )
    if not uncovered_units:
        return
    regions = sorted({unit.region for unit in uncovered_units})
    months = sorted(f"{unit.month // 100}-{unit.month % 100:02}" for unit in uncovered_units)
    listed_regions = ", ".join(regions[:8]) + (" and more" if regions[8:] else "")
    file_names = ", ".join(file.name for file in requirement.files[:8]) or "no file"
    raise InputError(
        f"{sampling_file}: this sampling file has checklists from {listed_regions} ({months[0]} "
        f"to {months[-1]}) that the observations of {requirement.name} do not cover "
        f"({file_names}), so they would be false zeros. {requirement.remedy}"
    )


def _select_files(
    counted_taxa: list[Taxon], files: list[EbirdFile], taxa: TaxaByFile
) -> list[EbirdFile]:
    """Return the observation files that would list one of the taxa if it had been reported."""
    reporting_files = [
        file for file in files if not set(counted_taxa).isdisjoint(taxa.get(file.name, ()))
    ]
    codes = {file.request.species_code for file in reporting_files} - {None}
    return [
        file
        for file in files
        if file in reporting_files
        or file.request.species_code in codes
        or file.request.is_for_all_species
        or (
            not file.request.has_standard_name
            and len(taxa.get(file.name, ())) >= MIN_TAXA_IN_ALL_SPECIES_FILE
        )
    ]
