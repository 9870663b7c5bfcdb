"""One random realization of a `Design`: cells, surveys, true abundance and counts."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.simulation import checklists, roadside
from birdint_models.simulation.abundance import draw_truth
from birdint_models.simulation.design import Design, SpeciesDesign
from birdint_models.simulation.estimated_abundance import estimate_truth_from_counts
from birdint_models.simulation.landscape import build_cell_grid


@dataclass
class Realization:
    """Each component is drawn lazily from its own stream, so access order does not matter."""

    design: Design
    input_cells: pd.DataFrame | None = None  # cell_id, bcr, x_m, y_m
    input_bbs: pd.DataFrame | None = None  # one species' real counts; they set its abundance

    @cached_property
    def cells(self) -> pd.DataFrame:
        return build_cell_grid(self.design) if self.input_cells is None else self.input_cells

    @cached_property
    def bbs_runs(self) -> pd.DataFrame:
        return roadside.draw_bbs_runs(self.design, self.cells)

    @cached_property
    def sgs_runs(self) -> pd.DataFrame:
        return roadside.draw_sgs_runs(self.design, self.cells)

    @cached_property
    def checklists(self) -> pd.DataFrame:
        return checklists.draw_checklists(self.design, self.cells)

    @cached_property
    def truths(self) -> dict[SpeciesDesign, xr.Dataset]:
        return {species: self._build_truth(species) for species in self.design.species}

    def draw_bbs_counts(self, species: SpeciesDesign) -> np.ndarray:
        return roadside.draw_bbs_counts(self.design, species, self.truths[species], self.bbs_runs)

    def draw_sgs_counts(self, species: SpeciesDesign) -> np.ndarray:
        return roadside.draw_sgs_counts(self.design, species, self.truths[species], self.sgs_runs)

    def draw_ebird_counts(self, species: SpeciesDesign) -> np.ndarray:
        truth = self.truths[species]
        return checklists.draw_ebird_counts(self.design, species, truth, self.checklists)

    def _build_truth(self, species: SpeciesDesign) -> xr.Dataset:
        scalars = {
            "ebird_intercept": checklists.compute_ebird_intercept(species),
            "ebird_observer_sd": self.design.ebird_observer_sd,
            "ebird_zero_inflation": self.design.ebird_zero_inflation,
            "flock_sd": species.flock_sd,
        } | {f"ebird_{name}": effect for name, effect in checklists.EFFORT_EFFECTS.items()}
        if self.input_bbs is not None:
            return estimate_truth_from_counts(self.design, self.cells, self.input_bbs).assign(
                scalars
            )
        scalars |= {
            name: value for name, value in asdict(self.design).items() if isinstance(value, float)
        }
        if species.uses_sgs:
            scalars["sgs_intercept"] = roadside.compute_sgs_intercept(species)
        return draw_truth(self.design, species, self.cells).assign(scalars)
