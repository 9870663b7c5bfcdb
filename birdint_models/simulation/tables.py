"""Builds the models' input tables from a realization, in memory."""

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.model.data import SurveyData
from birdint_models.simulation.checklists import X_COUNT
from birdint_models.simulation.design import Design
from birdint_models.simulation.landscape import CELL_SIZE_M
from birdint_models.simulation.realization import Realization

RUN_COLUMNS = ["route_id", "observer_id", "year", "cell_id", "count", "is_first_year"]
CHECKLIST_COLUMNS = [
    *("checklist_id", "observer_id", "year", "cell_id", "count", "is_stationary", "distance_km"),
    *("duration_min", "n_observers", "solar_seconds", "zero_keep_rate"),
]


def simulate_tables(
    design: Design, cells: pd.DataFrame | None = None, bbs: pd.DataFrame | None = None
) -> tuple[SurveyData, xr.Dataset]:
    """Return the data, not subsampled, and the true values for the first species of `design`.

    `cells` replaces the synthetic grid. `bbs` holds real counts in those cells; they are returned
    unchanged and determine the abundance of the simulated eBird data.
    """
    realization, species = Realization(design, cells, bbs), design.species[0]
    ebird = sgs = None
    if bbs is None:
        bbs = _select_used_rows(realization.bbs_runs, realization.draw_bbs_counts(species))[
            RUN_COLUMNS
        ]
    if species.uses_sgs:
        sgs = _select_used_rows(realization.sgs_runs, realization.draw_sgs_counts(species))[
            [*RUN_COLUMNS, "stops"]
        ]
    if design.checklists:
        checklists, counts = realization.checklists, realization.draw_ebird_counts(species)
        prefix = pd.Series(np.where(checklists["is_shared"], "G", "S"), dtype="str")
        checklists = checklists.assign(
            checklist_id=prefix + checklists["number"].astype("str"),
            zero_keep_rate=1.0,
            is_used=counts != X_COUNT,
        )
        ebird = _select_used_rows(checklists, counts)[CHECKLIST_COLUMNS]
    data = SurveyData(
        cells=realization.cells,
        bbs=bbs,
        years=design.years,
        ebird=ebird,
        sgs=sgs,
        cell_size_m=CELL_SIZE_M,
        flocking=species.flock_sd > 0,
    )
    return data, realization.truths[species]


def _select_used_rows(rows: pd.DataFrame, counts: np.ndarray) -> pd.DataFrame:
    return rows.assign(count=counts)[rows["is_used"]].reset_index(drop=True)
