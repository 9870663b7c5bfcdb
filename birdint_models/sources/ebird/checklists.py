"""Filters the sampling rows down to one row per usable checklist."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from birdint_models.engine.queries import read_sql
from birdint_models.engine.step import BuildContext
from birdint_models.geography.study_units import create_unit_locator
from birdint_models.sources.ebird.audit import audit_ebird_filters
from birdint_models.sources.ebird.positions import annotate_positions, tabulate_utc_offsets

_POSITIONS_PER_BATCH = 250_000


def build_checklists(build: BuildContext) -> None:
    build.create_temp_table("int_ebird_checklist_filter_status")
    _select_copies(build)
    _locate_copies(build)
    build.write_sql()


def _describe_filters(limits: Mapping[str, Any]) -> dict[str, str]:
    """The audit's text for each `failed_filter` of int_ebird_checklist_filter_status.sql."""
    return {
        "year": "in the study years",
        "season": "in the season",
        "complete": "complete",
        "protocol": "Stationary or Traveling",
        "effort": "with time, duration, distance and party size",
        "duration": f"under {limits['max_duration_min'] / 60:g} hours",
        "distance": f"under {limits['max_distance_km']:g} km",
        "observers": f"under {limits['max_observers']} observers",
    }


def _select_copies(build: BuildContext) -> None:
    filters = _describe_filters(build.step.read_parameters(build.partition))
    n_rows_by_filter = dict(build.execute_query("audit_ebird_filter_counts").fetchall())
    assert n_rows_by_filter.keys() <= {*filters, None}, "a failed_filter has no description"
    removed = {text: n_rows_by_filter.get(name, 0) for name, text in filters.items()}
    build.create_temp_table("int_ebird_passing_copies")
    build.execute_statement("drop table int_ebird_checklist_filter_status")
    build.create_temp_table("int_ebird_selected_copies")
    [(n_copies, n_selected, n_bbs_stops)] = build.execute_query(
        "audit_ebird_copy_counts"
    ).fetchall()
    build.execute_statement("drop table int_ebird_passing_copies")
    removed["once where downloads overlap"] = n_rows_by_filter.get(None, 0) - n_copies
    removed["one copy of each shared checklist"] = n_copies - n_selected
    if build.partition.settings.model.drop_bbs_stops:
        removed["not a BBS stop"] = n_bbs_stops
    audit_ebird_filters(build, "checklists", sum(n_rows_by_filter.values()), removed)


def _locate_copies(build: BuildContext) -> None:
    connection, locate_units = build.connection, create_unit_locator(build.partition.settings)
    positions = connection.sql(read_sql("int_ebird_positions")).to_arrow_reader(
        _POSITIONS_PER_BATCH
    )
    annotated_positions = pa.Table.from_batches(
        [annotate_positions(batch, locate_units) for batch in positions]
    )
    dates = connection.table("int_ebird_selected_copies").unique("date").fetchall()
    time_zones = annotated_positions["time_zone"].unique().to_pylist()
    connection.register("annotated_positions", annotated_positions)
    connection.register("utc_offsets", tabulate_utc_offsets(time_zones, [day for (day,) in dates]))
