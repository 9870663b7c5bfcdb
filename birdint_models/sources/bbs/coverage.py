"""Determines the runs for which a missing count row means a count of zero.

The release stores no zeros, so a missing count file or deleted rows would become false zeros.
"""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from birdint_models.engine.step import BuildContext
from birdint_models.errors import InputError
from birdint_models.sources.bbs.release import find_release
from birdint_models.sources.bbs.species_list import LUMP_BY_CODE, SpeciesList
from birdint_models.species import Species

# Bounds on count rows / TotalSpp. Forms and migrants make the ratio differ from 1.
FULL_RELEASE_ROWS_PER_SPECIES = (0.8, 1.25)
# With at least this many species in the files, a run without rows is missing data.
MIN_SPECIES_FOR_RUN_COVERAGE = 20
# A year without rows is missing data if the adjacent year's rate predicts this many detections.
MIN_EXPECTED_DETECTIONS = 20
FIRST_COMPLETE_STOP_LEVEL_YEAR = 1997


class CountSummary(NamedTuple):
    codes: list[int]
    n_files: int  # with rows
    n_states: int
    rows_per_species: float | None
    states_without_rows: list[str] | None


def count_species(codes: Collection[int]) -> int:
    return len({LUMP_BY_CODE.get(code, code) for code in codes})


def require_species(species: Species, codes: Collection[int], directory: Path) -> None:
    """Raise InputError if an extract's `codes` include none of the species' codes."""
    if not set(species.aou_codes) & set(codes):
        by_code = SpeciesList(directory).by_code
        present_names = sorted(
            {by_code[code].name if code in by_code else f"AOU {code}" for code in codes}
        )
        raise InputError(
            f"{directory}: the count files are an extract with no row of {species.name}, so every "
            "run would be a false zero. They contain "
            f"{', '.join(present_names[:10])}{', and more' if len(present_names) > 10 else ''}. "
            "Use a full release, or remove the species."
        )


def build_coverage(build: BuildContext) -> None:
    import pandas as pd

    directory = build.partition.settings.data.bbs
    build.create_temp_table("int_bbs_rows_per_run")
    summary = CountSummary(*build.execute_query("audit_bbs_count_summary").fetchall()[0])
    codes = summary.codes
    n_listed_rows = _audit_codes(build, directory)
    n_species = count_species(codes)
    low, high = FULL_RELEASE_ROWS_PER_SPECIES
    is_extract = n_species == 1 or not low <= (summary.rows_per_species or 0) <= high
    if is_extract:
        _check_year_coverage(build, directory)
        zero_fill_scope = _select_extract_zero_fill_scope(build, directory, n_species, summary)
    else:
        zero_fill_scope = (
            "counted runs" if n_species >= MIN_SPECIES_FOR_RUN_COVERAGE else "counted states"
        )
    row = {
        "is_extract": is_extract,
        "zero_fill_scope": zero_fill_scope,
        "codes": codes,
        "n_listed_rows": n_listed_rows,
    }
    build.write_frame(pd.DataFrame([row]))


def _select_extract_zero_fill_scope(
    build: BuildContext, directory: Path, n_species: int, summary: CountSummary
) -> str:
    policy = build.partition.settings.data.bbs_states_without_counts
    if policy:
        return "all runs" if policy == "zero" else "counted states"
    n_files = len(find_release(directory).counts)
    is_one_table = n_files == 1 and summary.n_states > 1
    absent_states = summary.states_without_rows or []
    # A file with only a header represents a state without detections.
    if n_species == 1 or is_one_table or len(absent_states) <= n_files - summary.n_files:
        return "all runs"
    raise InputError(
        f"{directory}: no count file covers the runs in country-state {', '.join(absent_states)}, "
        "so they could be false zeros. Add the missing files, or set `bbs_states_without_counts` "
        'under [data] to "drop" (exclude those runs) or "zero" (the species are absent there).'
    )


def _check_year_coverage(build: BuildContext, directory: Path) -> None:
    first_year, _ = build.partition.settings.study.years
    if first_year < FIRST_COMPLETE_STOP_LEVEL_YEAR and find_release(directory).is_stop_level:
        raise InputError(
            f"{directory}: 50-stop files are complete only from {FIRST_COMPLETE_STOP_LEVEL_YEAR}, "
            "so in an extract of them earlier runs would be false zeros. Use state files, or start "
            "later."
        )
    for boundary_year, n_expected in build.execute_query("audit_bbs_missing_years").fetchall():
        if n_expected >= MIN_EXPECTED_DETECTIONS:
            raise InputError(
                f"{directory}: the count rows stop at year {boundary_year}, but the study "
                "has runs beyond that year, which would be false zeros. Narrow `years` under "
                "[study], or use counts for all of them."
            )


def _audit_codes(build: BuildContext, directory: Path) -> int:
    species_list = SpeciesList(directory)
    n_rows_by_code = dict(build.execute_query("audit_bbs_rows_per_code").fetchall())
    unlisted_codes = sorted(n_rows_by_code.keys() - species_list.by_code.keys())
    n_rows = sum(n_rows_by_code.values())
    n_unlisted = sum(n_rows_by_code[code] for code in unlisted_codes)
    build.record_filter(
        "bbs_count_rows", "code is in the species list", n_rows, n_rows - n_unlisted
    )
    if unlisted_codes:
        build.log.warning(
            f"{species_list.file.label} lacks the AOU codes {unlisted_codes[:20]}. Their "
            f"{n_unlisted:,} count rows belong to no species."
        )
    return n_rows - n_unlisted
