"""Audits the eBird filters, and raises InputError if no row passes them."""

from collections.abc import Mapping

from birdint_models.engine.audit import audit_removals
from birdint_models.engine.step import BuildContext
from birdint_models.errors import InputError


def audit_ebird_filters(
    build: BuildContext, row_label: str, n_rows: int, removed: Mapping[str, int]
) -> None:
    steps = {f"{row_label}: {condition}": n_removed for condition, n_removed in removed.items()}
    filter_counts = audit_removals(build, "ebird", n_rows, steps)
    for condition, (_, rows_in, rows_out) in zip(removed, filter_counts, strict=True):
        if not rows_out and not build.step.may_be_empty:
            cause = (
                f'the filter "{condition}" removes all {rows_in:,} remaining {row_label}'
                if rows_in
                else f"there are no {row_label} after the header"
            )
            raise InputError(
                f"{build.partition.settings.data.ebird}: {cause}. Check `years` in the settings, "
                "and the region and dates of the download."
            )
