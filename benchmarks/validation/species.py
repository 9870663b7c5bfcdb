"""Loads real species from raw files, and draws two disjoint stratified samples of them."""

from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.engine.step import PartitionContext
from birdint_models.model.data import SurveyData
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.ranges.steps import RANGE_BCR_CELLS, RANGE_CELLS
from birdint_models.settings import Settings
from birdint_models.sources.bbs.species_list import resolve_species
from birdint_models.sources.bbs.staging import BBS_COUNT_ROWS

SHORT_YEARS, LONG_YEARS = (2007, 2016), (1970, 2016)
MIN_ROUTES = 100  # with a detection in `SHORT_YEARS`
SAMPLE_SIZES = {"development": 32, "final": 32}
NAMED_SAMPLES = {  # AOU codes
    "paper": (1720, 2280, 2610, 2890, 3880, 6220, 6540),  # Schindler et al.'s seven species
    "declining": (2890, 3600, 4930, 5010, 5870, 7550),  # in every state of `NORTH_EAST`, by USGS
}
SEED = 1


class Extent(NamedTuple):
    years: tuple[int, int]
    release: str = "whole-survey"
    area: tuple[str, ...] | None = None


SHORT_EXTENT, LONG_EXTENT = Extent(SHORT_YEARS), Extent(LONG_YEARS)
# Six states, over exactly the years of USGS's trends.
NORTH_EAST = Extent(
    (1966, 2019), "fourteen-states", ("US-CT", "US-DE", "US-MA", "US-NJ", "US-RI", "US-VT")
)


def create_partition(real_data, directory, aou, extent):
    paths = {"bbs": real_data / "bbs" / extent.release, "regions": real_data / "regions/bcr.gpkg"}
    if extent.area:
        paths["states"] = real_data / "regions/states-provinces.gpkg"
    settings = Settings(
        data=paths,
        study={"species": [int(aou)], "years": extent.years, "area": extent.area},
        output={"dir": directory / "tables" / "{}-{}".format(*extent.years)},
    )
    return PartitionContext(settings, resolve_species(settings)[0])


def load_species(real_data, directory, aou, extent):
    partition = create_partition(real_data, directory, aou, extent)
    steps = RANGE_CELLS, BBS_COUNTS, RANGE_BCR_CELLS
    materialize_with_dependencies(steps, partition)
    cells, bbs, shares = (pd.read_parquet(partition.get_path(step)) for step in steps)
    return SurveyData(cells, bbs, extent.years, bcr_shares=shares, allow_no_zeros=True)


def describe_species(real_data, directory):
    """One row per species with a published continental index over all of `LONG_YEARS`."""
    indices = pd.read_parquet(real_data / "published/cws-annual-indices.parquet")
    published = indices.query(f"region == 'Continental' and year == {LONG_YEARS[0]}")
    partition = create_partition(real_data, directory, 7550, SHORT_EXTENT)  # any species serves
    materialize_with_dependencies([BBS_COUNT_ROWS], partition)
    traits = duckdb.execute(
        """
        select
            aou,
            count(distinct (country, state, route)) as n_routes,
            median(count) + avg(count) / 1000 as abundance,  -- the mean breaks ties
            stddev(count) / avg(count) as flocking
        from read_parquet(?)
        where year between ? and ? and count > 0
        group by aou
        having n_routes >= ?
        """,
        [str(partition.get_path(BBS_COUNT_ROWS)), *SHORT_YEARS, MIN_ROUTES],
    ).df()
    return published[["aou", "species"]].drop_duplicates("aou").merge(traits).sort_values("aou")


def draw_samples(species):
    """Eight strata, split at medians. Each run of eight species has one from each stratum."""
    stratum = pd.Series(0, species.index)
    for trait in ("n_routes", "abundance", "flocking"):
        stratum = 2 * stratum + (
            species[trait] > species[trait].groupby(stratum).transform("median")
        )
    shuffled = species.assign(stratum=stratum).sample(frac=1, random_state=SEED)
    ordered = shuffled.assign(rank=shuffled.groupby("stratum").cumcount())
    ordered = ordered.sort_values(["rank", "stratum"], ignore_index=True)
    ends = np.cumsum(list(SAMPLE_SIZES.values()))
    return {
        name: ordered[end - size : end]
        for (name, size), end in zip(SAMPLE_SIZES.items(), ends, strict=True)
    }
