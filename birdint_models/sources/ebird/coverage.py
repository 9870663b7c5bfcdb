"""Determines the regions and months in which a missing row is a zero, from names and rows."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd

from birdint_models.engine.step import BuildContext
from birdint_models.sources.ebird.downloads import EbirdFile, filter_by_kind, find_files
from birdint_models.sources.ebird.file_names import DownloadRequest, is_within
from birdint_models.sources.ebird.truncation import check_not_truncated

# No rows where this many are expected means missing data: the Poisson probability is e^-20.
MIN_EXPECTED_REPORTS = 20
# In a file of all species, nearly every complete checklist has a row.
_MIN_REPORTING_FRACTION = 0.9
MIN_TAXA_IN_ALL_SPECIES_FILE = 50  # a renamed file with fewer is treated as an extract
_ONE_YEAR, _ALL_TIME = 100, 999_999  # as differences of YYYYMM


class RegionMonth(NamedTuple):
    region: str
    month: int  # YYYYMM


UnitCounts = Mapping[RegionMonth, int]


def build_coverage(build: BuildContext) -> None:
    directory = build.partition.settings.data.ebird
    assert directory is not None
    files = find_files(directory)
    by_county = any((file.request.admin_region or "").count("-") == 2 for file in files)
    build.create_temp_table("int_ebird_unit_copies", by_county=by_county)
    build.create_temp_table("int_ebird_county_checklists")
    build.create_temp_table("int_ebird_county_reports")
    units = build.execute_query("int_ebird_unit_checklists").fetchall()
    checklists = {RegionMonth(region, month): count for region, month, count, _ in units}
    reports: dict[str, dict[RegionMonth, int]] = {}
    for name, region, month, count in build.execute_query("int_ebird_unit_reports").fetchall():
        reports.setdefault(name, {})[RegionMonth(region, month)] = count
    n_taxa = Counter(build.connection.table("ebird_taxa").df()["file"])
    rows = []
    for file in filter_by_kind(files, "observation"):
        covered = list_requested_units(file.request, checklists, filter_by_kind(files, "sampling"))
        requested_checklists = {unit: checklists[unit] for unit in covered}
        covered -= find_uncovered_units(
            file.request, requested_checklists, reports.get(file.name, {}), n_taxa[file.name]
        )
        if covered:
            has_many_taxa = n_taxa[file.name] >= MIN_TAXA_IN_ALL_SPECIES_FILE
            covered_units = pd.DataFrame(covered, columns=RegionMonth._fields)
            check_not_truncated(build, file, covered_units, n_taxa[file.name], has_many_taxa)
        rows += [
            (file.name, region, month, sampling_file, RegionMonth(region, month) in covered)
            for region, month, _, sampling_file in units
        ]
    build.write_frame(pd.DataFrame(rows, columns=[column.name for column in build.step.columns]))


def list_requested_units(
    request: DownloadRequest, units: Collection[RegionMonth], sampling: list[EbirdFile]
) -> set[RegionMonth]:
    """Return the units that an observation file covers according to its name."""
    has_all_regions = all(request.region in (None, file.request.region) for file in sampling)
    first, last = request.months or (0, _ALL_TIME)
    return {
        unit
        for unit in units
        if first <= unit.month <= last
        and (has_all_regions or is_within(unit.region, request.admin_region or "?"))
    }


def find_uncovered_units(
    request: DownloadRequest, checklists: UnitCounts, reports: UnitCounts, n_taxa: int
) -> set[RegionMonth]:
    """Return the units where a file has no rows although reports are expected."""
    unreported = checklists.keys() - reports.keys()
    reported = checklists.keys() & reports.keys()

    def expects_reports(missing: set[RegionMonth], reference: set[RegionMonth]) -> bool:
        """Extrapolate the rate in `reference` to `missing`, capped at the reports observed."""
        n_missing = sum(checklists[unit] for unit in missing)
        n_reference = sum(checklists[unit] for unit in reference)
        n_reports = sum(reports.get(unit, 0) for unit in reference)
        return n_reports * min(n_missing / n_reference, 1) >= MIN_EXPECTED_REPORTS

    if not reported:
        return set() if request.species_code or request.is_sensitive else unreported
    # Each reported unit has at least one report, so subtract it to remove the selection bias.
    n_reporting = sum(reports[unit] - 1 for unit in reported)
    n_complete = sum(checklists[unit] - 1 for unit in reported)
    if n_taxa > 1 and n_reporting >= max(
        MIN_EXPECTED_REPORTS, _MIN_REPORTING_FRACTION * n_complete
    ):
        return unreported if expects_reports(unreported, reported) else set()

    uncovered: set[RegionMonth] = set()
    # A species can colonize or go extinct, so a single-species file is uncovered only where its
    # rows start or stop abruptly, from one summer to the next.
    window_length = _ONE_YEAR if request.species_code else _ALL_TIME
    months = [unit.month for unit in reported]
    for edge, direction in ((min(months), -1), (max(months), 1)):
        offsets = {unit: direction * (unit.month - edge) for unit in checklists}
        outer_window = {unit for unit, offset in offsets.items() if 0 < offset <= window_length}
        inner_window = {unit for unit, offset in offsets.items() if -window_length < offset <= 0}
        if expects_reports(outer_window, inner_window):
            uncovered |= {unit for unit, offset in offsets.items() if offset > 0}
    # A species is absent from most regions, so missing rows are weak evidence. But a renamed
    # file with all rows in one state or country is probably a download of that region.
    common_region = _find_common_region([unit.region for unit in reported])
    has_many_species = request.is_for_all_species or (request.is_sensitive and n_taxa > 1)
    if common_region and (
        not request.has_standard_name or (has_many_species and "-" in common_region)
    ):
        outside_region = {unit for unit in unreported if not is_within(unit.region, common_region)}
        if expects_reports(outside_region, checklists.keys() - outside_region):
            uncovered |= outside_region
    return uncovered


def _find_common_region(regions: list[str]) -> str:
    """Return the state or country that contains all `regions`, or an empty string."""
    for depth in (2, 1):
        if len(prefixes := {"-".join(region.split("-")[:depth]) for region in regions}) == 1:
            return prefixes.pop()
    return ""
