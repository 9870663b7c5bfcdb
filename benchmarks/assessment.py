"""Runs `species = "all"` on the whole survey, and compares it with the Canadian Wildlife Service.

A stopped run resumes.
"""

import argparse
from pathlib import Path

import duckdb
import geopandas
import pandas as pd

from benchmarks.studies import time_run
from benchmarks.validation.report import add_cws_trends, name_cws_region
from benchmarks.validation.species import SHORT_YEARS
from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.engine.step import PartitionContext
from birdint_models.ranges.species_selection import SPECIES_SELECTION, list_study_species
from birdint_models.settings import load_settings

SETTINGS_TEMPLATE = """
[data]
bbs = "{data}/bbs/whole-survey"
regions = "{data}/regions/bcr.gpkg"
states = "{data}/regions/states-provinces.gpkg"
groups = "{data}/published/canada-groups.csv"
generations = "{data}/published/generation-lengths.csv"
[study]
species = "all"
years = {years}
"""
TRENDS_QUERY = """
    select * from regional_trends
    inner join species_selection using (species)
    where model = 'bbs' and is_whole_study and converged and not is_stale
"""
FITS_QUERY = """
    select
        status, count(*) as n_fits, count(misfits.species) as n_misfits,
        median(seconds), avg(seconds), max(seconds), median(draws)
    from fit_diagnostics
    left join (select distinct species from predictive_checks where is_misfit) as misfits
        using (species)
    group by all
"""
GRADES = ["precision_grade", "coverage_grade"]


def run_study(real_data, directory, species_count):
    directory.mkdir(parents=True, exist_ok=True)
    text = SETTINGS_TEMPLATE.format(data=real_data.as_posix(), years=list(SHORT_YEARS))
    (directory / "birdint.toml").write_text(text)
    settings = load_settings(directory / "birdint.toml")
    materialize_with_dependencies([SPECIES_SELECTION], PartitionContext(settings))
    names = pd.Series([species.name for species in list_study_species(settings)])
    sample = names.sample(frac=1, random_state=1)[:species_count]
    options = [f"--species={name}" for name in sample] if species_count else []
    seconds, peak_gb = time_run(directory, *options)
    # Posteriors have two hard links.
    sizes = {stat.st_ino: stat.st_size for stat in map(Path.stat, directory.glob("output/**/*.*"))}
    print(
        f"{len(sample)} of {len(names)} species: {seconds:.0f} s after the scan, "
        f"{sum(sizes.values()) / 1e6:.0f} MB, largest process {peak_gb:.1f} GB"
    )


def compare_trends(trends, published_directory):
    indices = pd.read_parquet(published_directory / "cws-annual-indices.parquet")
    trends = add_cws_trends(trends, indices)
    with_total = pd.concat([trends, trends.assign(reliability="any")])
    return with_total.groupby(["region_type", "reliability"]).agg(
        n_trends=("gap", "size"),
        median_absolute_gap=("gap", lambda gaps: gaps.abs().median()),
        mean_gap=("gap", "mean"),
        share_inside=("is_inside", "mean"),
    )


def compare_grades(trends, published_directory):
    """With those of CWS's latest ten years, the only short period that it publishes."""
    published = pd.read_parquet(published_directory / "cws-trends.parquet")
    pairs = trends.assign(region=list(map(name_cws_region, trends.itertuples()))).merge(
        published.query("period == 'Short-term'"), on=["aou", "region"], suffixes=("", "_cws")
    )
    return {name: pd.crosstab(pairs[name], pairs[f"{name}_cws"].str.lower()) for name in GRADES}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.assessment", description=__doc__)
    parser.add_argument("real_data", type=Path, help="as for benchmarks.validation")
    parser.add_argument("directory", type=Path, help="of the project")
    parser.add_argument("--species", type=int, help="fit only this many, drawn at random")
    parser.add_argument("--report-only", action="store_true", help="of any finished study")
    arguments = parser.parse_args()
    real_data, directory = arguments.real_data.resolve(), arguments.directory.resolve()
    if not arguments.report_only:
        run_study(real_data, directory, arguments.species)
    with duckdb.connect(directory / "output/birdint.duckdb", read_only=True) as connection:
        print(connection.sql(FITS_QUERY).df().round(1).to_string())
        trends = connection.sql(TRENDS_QUERY).df()
    states = geopandas.read_file(real_data / "regions/states-provinces.gpkg")
    codes = states.set_index("province_state")["prov_state"]
    trends = trends.query("region_type != 'bcr'").assign(state_code=trends["region"].map(codes))
    print(compare_trends(trends, real_data / "published").round(2))
    print(*compare_grades(trends, real_data / "published").values(), sep="\n")


if __name__ == "__main__":
    main()
