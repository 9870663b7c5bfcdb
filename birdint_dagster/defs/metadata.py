"""Asset metadata for the UI: schema, preview, filter counts and images."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from birdint_models.engine.checks import fetch_first_rows
from birdint_models.engine.manifests import Manifest
from birdint_models.engine.queries import escape_glob, open_shared_database
from birdint_models.engine.step import PartitionContext, Step

MAX_SPECIES_WITH_IMAGES = 20  # a species' images take seconds to draw, and the report has them
MAX_CELL_LENGTH = 60  # the UI wraps a table's text in narrow columns


def build_report_link(partition: PartitionContext) -> dg.PathMetadataValue:
    """A browser follows no `file:` link from the UI, which instead offers a path to copy."""
    path = partition.settings.output.dir / "report" / f"{partition.species.slug}.html"
    return dg.MetadataValue.path(path)


def build_schema(step: Step) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(column.name, column.type, column.description) for column in step.columns]
    )


def build_table_value(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    records = [
        dg.TableRecord({name: _convert_to_json_value(value) for name, value in row.items()})
        for row in rows
    ]
    columns = [dg.TableColumn(name) for name in (rows[0] if rows else ())]
    return dg.MetadataValue.table(records, dg.TableSchema(columns))


def _convert_to_json_value(value: object) -> str | int | float | None:
    """JSON has no NaN, and JavaScript rounds integers above 2**53."""
    if value is None or (isinstance(value, int) and abs(value) < 2**53):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.6g}")
    text = str(value)
    return text if len(text) <= MAX_CELL_LENGTH else text[: MAX_CELL_LENGTH - 1] + "…"


def read_preview(step: Step, partition: PartitionContext) -> list[dict[str, Any]]:
    with open_shared_database().cursor() as connection:
        return fetch_first_rows(connection.read_parquet(escape_glob(partition.get_path(step))))


def build_table_metadata(
    step: Step, partition: PartitionContext, manifest: Manifest
) -> dict[str, Any]:
    count_key = "dagster/partition_row_count" if step.per_species else "dagster/row_count"
    metadata: dict[str, Any] = {
        count_key: manifest.row_count,
        "path": dg.MetadataValue.path(partition.get_path(step)),
    }
    if manifest.row_count and not step.has_survey_rows:
        metadata["preview"] = build_table_value(read_preview(step, partition))
    if manifest.audit_rows:
        metadata["filters"] = build_table_value([row._asdict() for row in manifest.audit_rows])
    return metadata


def render_images(step: Step, partition: PartitionContext) -> dict[str, dg.MarkdownMetadataValue]:
    """Dagster has no image metadata, but its Markdown shows inline PNGs."""
    from birdint_models.report.figures import render_previews

    return {
        title: dg.MetadataValue.md(f"![](data:image/png;base64,{base64.b64encode(png).decode()})")
        for title, png in render_previews(step, partition).items()
    }
