"""Detects an observation file truncated at a line boundary, which leaves no malformed row."""

import math
import re

import pandas as pd

from birdint_models.engine.step import BuildContext
from birdint_models.errors import InputError
from birdint_models.sources.ebird.downloads import EbirdFile
from birdint_models.sources.ebird.file_names import get_state_code

MIN_CHECKLISTS = 20
MIN_OBSERVERS = 5  # one nocturnal survey can make many complete checklists with no bird
MIN_REPORTING_FRACTION = 0.9  # of complete checklists, in a file of all species
MAX_P_VALUE = 1e-6
# Virginia's cities follow its counties, so the end of its codes is not a random sample of it.
_CITY_CODE_PATTERN = re.compile(r"US-..-(5[1-9]|[6-9].).")


def check_not_truncated(
    build: BuildContext,
    file: EbirdFile,
    covered_units: pd.DataFrame,
    n_taxa: int,
    has_many_taxa: bool,
) -> None:
    """`covered_units` has the `region` and `month` of each unit that the file should cover."""
    build.connection.register("covered_units", covered_units)
    counties = build.execute_query("audit_ebird_file_counties", file=file.name).df()
    evidence = _find_unreported_tail(counties)
    if not evidence and n_taxa > 1 and not (file.request.species_code or file.request.is_sensitive):
        evidence = _find_missing_checklists(build, file, counties, has_many_taxa)
    if evidence:
        raise InputError(
            f"{file.member.label}: the file seems truncated: {evidence}. Those checklists would be "
            "false zeros. Download or extract it again."
        )


def _find_missing_checklists(
    build: BuildContext, file: EbirdFile, counties: pd.DataFrame, has_many_taxa: bool
) -> str | None:
    """In a file of all species, nearly every complete checklist has a row."""
    n_checklists, n_reporting = counties[["n_checklists", "n_reporting"]].sum()
    n_unreported = n_checklists - n_reporting
    summary = f"{n_unreported:,} of {n_checklists:,} complete checklists have no row"
    if n_reporting >= MIN_REPORTING_FRACTION * n_checklists:
        unreported = counties.query(
            f"n_reporting == 0 & n_checklists >= {MIN_CHECKLISTS} & n_observers >= {MIN_OBSERVERS}"
        )
        for county in unreported.itertuples():
            return f"no complete checklist from {county.region} in {county.year} has a row"
    elif n_unreported >= MIN_CHECKLISTS:
        if has_many_taxa and file.request.has_standard_name:
            return f"{summary} (if you removed species from it, rename it to extract.txt)"
        # An extract of some species has rows throughout; the head of an all-species file does not.
        [(n_up_to_last_report,)] = build.execute_query(
            "audit_ebird_reported_prefix", file=file.name
        ).fetchall()
        if n_reporting >= max(MIN_CHECKLISTS, MIN_REPORTING_FRACTION * n_up_to_last_report):
            return f"{summary}, and they follow those that have one"
    return None


def _find_unreported_tail(counties: pd.DataFrame) -> str | None:
    """eBird sorts a download by state and county codes, whose order is independent of ranges."""
    reporting = counties.groupby("region")["n_reporting"].sum() > 0
    if not reporting.any():
        return None
    last_state = get_state_code(reporting.index[reporting][-1])
    states = reporting.groupby(get_state_code).any()
    last_state_counties = reporting[reporting.index.str.startswith(f"{last_state}-")]
    for regions in (
        states[states.index.str.startswith(last_state[:2])],
        last_state_counties[~last_state_counties.index.str.fullmatch(_CITY_CODE_PATTERN)],
    ):
        if n_reporting := int(regions.sum()):
            n_up_to_last = int(regions.to_numpy().nonzero()[0][-1]) + 1
            p_value = math.comb(n_up_to_last, n_reporting) / math.comb(len(regions), n_reporting)
            if p_value < MAX_P_VALUE:
                return (
                    f"it has rows from {n_reporting} of the {n_up_to_last} regions up to "
                    f"{regions.index[n_up_to_last - 1]}, and from none of the next "
                    f"{len(regions) - n_up_to_last}, up to {regions.index[-1]}"
                )
    return None
