"""Finds a study species among the taxa in eBird's files."""

import difflib
import re
from collections.abc import Mapping, Set

from birdint_models.errors import InputError
from birdint_models.sources.ebird.downloads import EbirdFile
from birdint_models.sources.ebird.taxonomy import EXTRALIMITAL_TAXA, Taxon, list_known_taxa
from birdint_models.species import Species

TaxaByFile = Mapping[str, Set[Taxon]]


class TaxonNotFoundError(InputError):
    """The files contain no record under the species' names."""


def find_taxa(species: Species, files: list[EbirdFile], taxa: TaxaByFile) -> list[Taxon]:
    """Return the taxa in the observation files that are counted as the species."""
    present = sorted({taxon for file in files for taxon in taxa.get(file.name, ())})
    labels = ", ".join(file.member.label for file in files[:3]) + (", ..." if files[3:] else "")
    remedy = f'set `ebird_name` under [species."{species.name}"]'
    if species.ebird_names:
        matches = [t for t in present if any(_has_name(t, name) for name in species.ebird_names)]
        missing = [n for n in species.ebird_names if not any(_has_name(t, n) for t in matches)]
    else:
        matches, conflicts = match_taxa(species, present)
        if conflicts:
            conflict_names = ", ".join(f"{t.common_name} ({t.scientific_name})" for t in conflicts)
            raise InputError(
                f"{labels}: {species.name} ({species.scientific_name}) shares only one of its "
                f"names with eBird's {conflict_names}, which may be another species or part of a "
                f"split. To list the taxa that are the BBS's species, {remedy}."
            )
        missing = [] if matches else [species.scientific_name, species.name]
    if not missing:
        return matches
    spellings = sorted({name for taxon in present for name in taxon})
    close_matches = [
        m for name in missing for m in difflib.get_close_matches(name, spellings, 2, 0.7)
    ]
    hint = f" (similar names there: {', '.join(close_matches)})" if close_matches else ""
    raise TaxonNotFoundError(
        f"{labels}: the download contains no in-season record of {species.name} in the US or "
        f"Canada under the name {' or '.join(missing)}{hint}, so every checklist would be a false "
        f"zero. Add a download of the species or, if eBird names it differently, {remedy}."
    )


def match_taxa(species: Species, candidates: list[Taxon]) -> tuple[list[Taxon], list[Taxon]]:
    """Return the `candidates` that match `species`, and those that share only one name."""
    known_taxa = list_known_taxa(species)
    keys = set(map(_build_key, known_taxa))
    names = {_normalize_taxon_name(name) for taxon in known_taxa for name in taxon}
    matches = [taxon for taxon in candidates if _build_key(taxon) in keys]
    conflicts = [
        taxon
        for taxon in candidates
        if taxon not in matches
        and taxon not in EXTRALIMITAL_TAXA
        and names.intersection(map(_normalize_taxon_name, taxon))
    ]
    return matches, conflicts


def _build_key(taxon: Taxon) -> tuple[object, ...]:
    """Build a key that is invariant to spelling and to a change of genus."""
    genus, *words = re.split(r"[\s/]+", taxon.scientific_name.lower().strip())
    # An epithet takes the gender of its genus.
    stems = frozenset(re.sub("(us|um|a)$", "", word) for word in words)
    is_species = not re.search(r"/| x | sp\.", taxon.scientific_name)
    # The BBS and eBird have different English names for slashes, hybrids and spuhs.
    if is_species:
        return _normalize_taxon_name(taxon.common_name), stems
    return genus, stems


def _has_name(taxon: Taxon, name: str) -> bool:
    return _normalize_taxon_name(name) in map(_normalize_taxon_name, taxon)


def _normalize_taxon_name(name: str) -> str:
    return "".join(
        character for character in name.lower() if character.isalnum() or character in "/."
    )
