"""The smallest simulated project that can be fitted, with helpers to edit and query it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from birdint_dagster.cli import main
from birdint_models.simulation.design import BOBWHITE, GOOSE, Design
from birdint_models.simulation.downloads import simulate_downloads

DESIGN = Design(
    species=(BOBWHITE, replace(GOOSE, flock_sd=0)), cells=6, bcrs=2, routes=24, checklists=0
)
SPECIES_NAMES = [BOBWHITE.name, GOOSE.name]


@dataclass
class Project:
    directory: Path

    @classmethod
    def simulate(cls, directory):
        simulate_downloads(directory, DESIGN)
        return cls(directory).configure()

    @property
    def config_path(self):
        return self.directory / "birdint.toml"

    @property
    def output_directory(self):
        return self.directory / "output"

    def configure(self, species=SPECIES_NAMES, seed=1, extra=""):
        self.config_path.write_text(
            '[data]\nbbs = "raw/bbs"\nregions = "raw/bcr.gpkg"\n'
            f"[study]\nspecies = {json.dumps(species)}\nyears = [2010, 2019]\n"
            f"[sampler]\nseed = {seed}\ndraws = 100\nmax_draws = 100\n{extra}"
        )
        return self

    def rewrite_raw_file(self):
        """Change a raw file's bytes without changing its rows."""
        with (self.directory / "raw/bbs/Weather.csv").open("a") as file:
            file.write("\n")

    def run(self, *options):
        return main(["run", "--config", str(self.config_path), *options])

    def query_rows(self, query):
        with duckdb.connect(self.output_directory / "birdint.duckdb", read_only=True) as connection:
            return connection.sql(query).fetchall()

    def query_species(self, table):
        return {name for (name,) in self.query_rows(f"select species from {table}")}

    def read_published_files(self):
        files = [path for path in self.output_directory.rglob("*") if "work" not in path.parts[-4:]]
        return {path: path.read_bytes() for path in files if path.is_file()}
