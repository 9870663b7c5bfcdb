"""Reads what the pages across species show: each species' status, trends and groups."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

import duckdb
import pandas as pd

from birdint_models.report.contents import (
    add_verdicts,
    convert_to_records,
    list_disputed_species,
    select_leading_model,
    sort_by_region,
)
from birdint_models.report.formatting import format_region_name
from birdint_models.results.regions import REGION
from birdint_models.species import make_slug

STANDARD_PERIODS = {
    "whole": "Whole study",
    "ten": "Last ten years",
    "generations": "Three generations",
}
RANGE = ("range", "range")
MAX_SLUG_LENGTH = 60

type Record = dict[str, Any]
type Region = tuple[str, str]  # its type and its name


@dataclass
class Overview:
    connection: duckdb.DuckDBPyConnection
    groups: Mapping[str, list[str]]  # members, by name
    periods: Iterable[tuple[int, int]]  # besides the standard ones

    def read_table(self, name: str, condition: str = "true") -> pd.DataFrame:
        return self.connection.table(name).filter(condition).df()

    @cached_property
    def species(self) -> dict[str, Record]:
        """By name: its fits, and the model to read, which is None without estimates."""
        fits = self.connection.table("cell_estimates").select("species, model, converged")
        disputed_names = list_disputed_species(
            self.read_table("trend_agreement"), self.read_table("survey_agreement")
        )
        models = {
            name: select_leading_model(rows, name in disputed_names)
            for name, rows in fits.distinct().df().groupby("species")
        }
        checks = self.read_table("predictive_checks")
        checks["is_misfit"] = checks["is_misfit"].fillna(checks["is_outside"])
        has_misfit = checks.groupby(["species", "model"])["is_misfit"].any()
        gains = self.read_table("precision_gain", "parameter = 'beta'")
        gains_by_name = {row["species"]: row for row in convert_to_records(gains)}
        return {
            name: {
                "name": name,
                "slug": make_slug(name),
                "statuses": convert_to_records(statuses),
                "model": models.get(name),
                "is_disputed": name in disputed_names,
                "has_misfit": has_misfit.get((name, models.get(name))),
                "gain": gains_by_name.get(name),
            }
            for name, statuses in self.read_table("species_status").groupby("species")
        }

    @cached_property
    def trends(self) -> pd.DataFrame:
        """Those of each species' model to read. `periods` lists the keys of `period_names`."""
        trends = self.read_table("regional_trends")
        models = {name: species["model"] for name, species in self.species.items()}
        trends = add_verdicts(trends[trends["model"] == trends["species"].map(models)])
        span = trends["end_year"] - trends["start_year"]
        flags = {
            "whole": span == span.groupby(trends["species"]).transform("max"),
            "ten": trends["is_last_ten_years"].fillna(False),
            "generations": trends["is_three_generations"].fillna(False),
        }
        # A period that reaches past a species' data is shortened to them.
        first = trends.groupby("species")["start_year"].transform("min")
        last = trends.groupby("species")["end_year"].transform("max")
        for start, end in self.periods:
            flags[f"{start}-{end}"] = (trends["start_year"] == first.clip(lower=start)) & (
                trends["end_year"] == last.clip(upper=end)
            )
        rows = pd.DataFrame(flags).to_numpy(bool)
        keys = [[key for key, is_set in zip(flags, row, strict=True) if is_set] for row in rows]
        return trends.assign(periods=keys).sort_values("species", kind="stable")

    @cached_property
    def period_names(self) -> dict[str, str]:
        names = STANDARD_PERIODS | {f"{a}-{b}": f"{a}\N{EN DASH}{b}" for a, b in self.periods}
        present_keys = set(self.trends["periods"].explode())
        return {key: name for key, name in names.items() if key in present_keys}

    @cached_property
    def regions(self) -> dict[Region, Record]:
        """The range and each region with a trend, with the `file` of its page."""
        table = sort_by_region(self.trends[REGION].drop_duplicates())
        keys = [key for key in table[REGION].itertuples(index=False, name=None) if key != RANGE]
        slugs = {key: make_slug(" ".join(key))[:MAX_SLUG_LENGTH] for key in keys}
        slug_counts = Counter(slugs.values())
        files = {RANGE: "index.html"}
        for key, slug in slugs.items():
            suffix = f"-{zlib.crc32(repr(key).encode()):08x}" * (slug_counts[slug] > 1)
            files[key] = f"region-{slug}{suffix}.html"
        return {
            key: {
                "type": key[0],
                "id": ":".join(key),
                "name": format_region_name(*key),
                "file": file,
            }
            for key, file in files.items()
        }

    @cached_property
    def regions_by_type(self) -> dict[str, list[Record]]:
        by_type = groupby(self.regions.values(), itemgetter("type"))
        return {region_type: list(regions) for region_type, regions in by_type}

    def split_by_region(self, table: pd.DataFrame) -> dict[Region, pd.DataFrame]:
        """Every one of `regions` gets a table, which may be empty."""
        return dict.fromkeys(self.regions, table.iloc[:0]) | dict(iter(table.groupby(REGION)))
