"""Data sets for the sampling benchmarks."""

import tempfile
from dataclasses import replace

import pandas as pd

from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.engine.step import PartitionContext
from birdint_models.model.data import SurveyData
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.ranges.steps import RANGE_CELLS
from birdint_models.settings import Settings
from birdint_models.simulation.design import GOOSE, PAPER_SCALE, WOODCOCK, Design
from birdint_models.simulation.tables import simulate_tables
from birdint_models.sources.bbs.species_list import resolve_species

SIMULATED_DESIGNS = {
    "joint-30k": Design(cells=100, routes=300, checklists=30_000, observers=1500),
    "joint-200k": Design(cells=300, bcrs=9, routes=900, checklists=200_000, observers=10_000),
    "continent": PAPER_SCALE,
    "continent-flocking": replace(PAPER_SCALE, species=(GOOSE,)),
    "continent-woodcock": replace(PAPER_SCALE, species=(WOODCOCK,)),
}
REAL_SPECIES = {
    "dickcissel": "Dickcissel",
    "scissor-tailed-flycatcher": "Scissor-tailed Flycatcher",
    "whip-poor-will": "Eastern Whip-poor-will",
}


def load_data_set(name, real_data, years=(2010, 2019)):
    """`real_data` holds `regions/bcr.gpkg`, and a BBS release in `bbs/<name>` for each real set."""
    if name in SIMULATED_DESIGNS:
        return simulate_tables(SIMULATED_DESIGNS[name])[0]
    with tempfile.TemporaryDirectory() as output_directory:
        settings = Settings(
            data={"bbs": real_data / "bbs" / name, "regions": real_data / "regions" / "bcr.gpkg"},
            study={"species": [REAL_SPECIES[name]], "years": years},
            output={"dir": output_directory},
        )
        partition = PartitionContext(settings, resolve_species(settings)[0])
        materialize_with_dependencies([BBS_COUNTS], partition)
        cells, bbs = (
            pd.read_parquet(partition.get_path(step)) for step in (RANGE_CELLS, BBS_COUNTS)
        )
    return SurveyData(cells, bbs, years)
