"""Validates the eBird files in seconds, from their names, headers and first rows."""

import re
from collections.abc import Sequence

from birdint_models.errors import InputError
from birdint_models.settings import Settings
from birdint_models.sources.ebird.coverage import RegionMonth, list_requested_units
from birdint_models.sources.ebird.downloads import (
    COUNTRIES,
    EbirdFile,
    filter_by_kind,
    find_files,
)
from birdint_models.sources.ebird.file_names import is_within
from birdint_models.sources.ebird.limits import list_season_months
from birdint_models.sources.ebird.species_coverage import (
    enforce_requirement,
    list_requirements,
    require_sensitive_file,
)
from birdint_models.sources.ebird.taxa import TaxonNotFoundError, find_taxa
from birdint_models.sources.ebird.taxonomy import Taxon, list_known_taxa
from birdint_models.species import Species

HEAD_BYTES = 2**20
_HIGH_VOLUME_STATES = ("US-CA", "US-NY", "CA-BC", "CA-ON")  # have checklists every summer


def check_ebird(settings: Settings, species: Sequence[Species]) -> list[str]:
    """Raise InputError for downloads that do not cover the study, else describe them."""
    if settings.data.ebird is None:
        return ["eBird: none in the settings"]
    files = find_files(settings.data.ebird)
    observations, sampling = filter_by_kind(files, "observation"), filter_by_kind(files, "sampling")
    for file in observations:
        _check_has_sampling(file, sampling)
    units = {file.name: _read_head_units(file, settings) for file in sampling}
    heads = {file.name: _read_head_taxa(file) for file in observations}
    taxa = {name: head_taxa for name, (head_taxa, _) in heads.items()}
    partially_read = [file for file in observations if not heads[file.name][1]]
    all_units = set().union(*units.values())
    covered = {
        file.name: list_requested_units(file.request, all_units, sampling) for file in observations
    }
    messages = [_describe_file(file) for file in files]
    for target_species in species:
        require_sensitive_file(target_species, observations)
        try:
            counted_taxa = find_taxa(target_species, observations, taxa)
        except TaxonNotFoundError:
            if not partially_read:
                raise
            counted_taxa = []
        for requirement in list_requirements(target_species, counted_taxa, observations, taxa):
            candidates = [file for file in partially_read if file not in requirement.files]
            requirement = requirement._replace(files=requirement.files + candidates)
            for file in sampling:
                enforce_requirement(requirement, file.member.label, units[file.name], covered)
        messages.append(_describe_taxa(target_species, None if partially_read else counted_taxa))
    return messages


def _describe_taxa(species: Species, counted_taxa: list[Taxon] | None) -> str:
    """`counted_taxa` is None if only the full scan can determine the files' taxa."""
    names = [
        f"{t.common_name} ({t.scientific_name})" for t in counted_taxa or list_known_taxa(species)
    ]
    if counted_taxa:
        return f"eBird taxa counted as {species.name}: {', '.join(names)}"
    candidates = ", ".join(species.ebird_names or names)
    return f"eBird taxa counted as {species.name}, if present: {candidates}"


def _check_has_sampling(file: EbirdFile, sampling: list[EbirdFile]) -> None:
    admin_region = file.request.admin_region
    sampling_regions = [other.request.admin_region for other in sampling]
    if (
        admin_region
        and admin_region[:2] in COUNTRIES
        and all(
            other and not (is_within(admin_region, other) or is_within(other, admin_region))
            for other in sampling_regions
        )
    ):
        raise InputError(
            f"{file.member.label}: no sampling file covers {admin_region}, so these observations "
            "could not be used. Download the sampling event data for that region, or remove the "
            "file."
        )


def _read_head_rows(file: EbirdFile) -> tuple[list[dict[str, str]], bool]:
    """Return the rows in the first `HEAD_BYTES`, and whether those are the entire file."""
    with file.member.open() as stream:
        head = stream.read(HEAD_BYTES)
    is_entire_file = len(head) < HEAD_BYTES
    lines = head.decode(errors="replace").split("\n")[1 : None if is_entire_file else -1]
    width = len(file.header)
    split_lines = (line.rstrip("\r").split("\t") for line in lines)
    well_formed_rows = (
        (row + [""] * width)[:width]
        for row in split_lines
        if (
            width <= len(row) <= width + 1
            if row[-1] == ""
            else file.min_field_count <= len(row) <= width
        )
    )
    return [dict(zip(file.header, row, strict=True)) for row in well_formed_rows], is_entire_file


def _read_head_taxa(file: EbirdFile) -> tuple[set[Taxon], bool]:
    """Return the taxa in an observation file's first rows, and whether that set is complete."""
    rows, is_entire_file = _read_head_rows(file)
    taxa = {Taxon(row["scientific_name"], row["common_name"]) for row in rows}
    is_readable = bool(rows or file.request.species_code)  # else the scan reports it
    is_single_species = len(taxa) == 1 and bool(file.request.species_code)
    return taxa, (is_entire_file and is_readable) or is_single_species


def _read_head_units(file: EbirdFile, settings: Settings) -> set[RegionMonth]:
    """Return the study's regions and months that occur in a sampling file's first rows."""
    years = range(settings.study.years[0], settings.study.years[1] + 1)
    months = {100 * year + month for month in list_season_months(settings) for year in years}
    rows, is_entire_file = _read_head_rows(file)
    units = {
        RegionMonth(row.get("county_code") or row["state_code"] or row["country_code"], month)
        for row in rows
        if row["country_code"] in COUNTRIES
        and row["all_species_reported"] == "1"
        and (date := re.match(r"(\d{4})-(\d\d)", row["observation_date"]))
        and (month := int(date[1] + date[2])) in months
    }
    request = file.request
    if (
        units
        or is_entire_file
        or not request.release
        or (request.region and not request.admin_region)
    ):
        return units
    # The first rows are outside the study, as in the world file, so infer units from the name.
    regions = [
        state for state in _HIGH_VOLUME_STATES if is_within(state, request.admin_region or state)
    ]
    first, last = request.months or (0, 100 * int(request.release[-4:]))
    return {
        RegionMonth(region, month)
        for region in regions
        for month in months
        if first <= month <= last
    }


def _describe_file(file: EbirdFile) -> str:
    request = file.request
    if not request.has_standard_name:
        return f"eBird {file.kind} file {file.name}: renamed, so coverage is inferred from its rows"
    details = [f"release {request.release}", request.region or "all regions"]
    details.append("{} to {}".format(*request.months) if request.months else "all dates")
    if file.kind == "observation":
        details.append(
            "sensitive species" if request.is_sensitive else request.species_code or "all species"
        )
    return f"eBird {file.kind} file {file.name}: {', '.join(details)}"
