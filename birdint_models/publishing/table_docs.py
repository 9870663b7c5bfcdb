"""Prints docs/tables.md from the steps' declarations: `make docs`."""

from birdint_models.engine.manifests import FORMAT_VERSION
from birdint_models.engine.step import Step
from birdint_models.publishing.database import STORAGE_VERSION, TABLES

GROUP_ORDER = {"geography": 1, "models": 2, "results": 3, "publishing": 4}  # after the surveys
INTRODUCTION = f"""\
<!-- Written by `make docs` from the Step declarations. Edit those. -->
# Tables

`<output>/birdint.duckdb` holds these tables, in format version {FORMAT_VERSION}. It can be copied
anywhere, and DuckDB {STORAGE_VERSION.removeprefix("v")} or later opens it.

```python
import duckdb

with duckdb.connect("output/birdint.duckdb", read_only=True) as results:
    print(results.sql("from regional_trends where region_type = 'range'"))
```

Every row follows from the settings and files of the latest run, unless `is_stale` is true; see
[stale results](operations.md#stale-results).

The database holds eBird checklist rows and observer ids, which eBird's terms forbid passing on.
`birdint export --format duckdb` writes one without them.
"""


def _render_section(step: Step) -> str:
    rows = (
        f"| `{column.name}` | {column.type.lower()} | {column.description.replace('|', r'\|')} |"
        for column in step.columns
    )
    key_sentence = f" Key: {', '.join(f'`{name}`' for name in step.key)}." if step.key else ""
    header = ["| Column | Type | Meaning |", "| --- | --- | --- |"]
    return "\n".join(
        [f"## {step.name}", "", step.description + key_sentence, "", *header, *rows, ""]
    )


def render_tables_page() -> str:
    links_by_group: dict[str, list[str]] = {}
    tables = sorted(
        TABLES, key=lambda step: (GROUP_ORDER.get(step.group, 0), step.group, step.name)
    )
    for step in tables:
        links_by_group.setdefault(step.group, []).append(f"[{step.name}](#{step.name})")
    index_rows = "".join(
        f"| {group} | {', '.join(links)} |\n" for group, links in links_by_group.items()
    )
    contents = f"| Group | Tables |\n| --- | --- |\n{index_rows}"
    return "\n".join([INTRODUCTION, contents, *map(_render_section, tables)])


if __name__ == "__main__":
    print(render_tables_page(), end="")
