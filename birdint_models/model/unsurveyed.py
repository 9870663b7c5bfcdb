"""Cells without a survey are left out of the sampler, and their effects are drawn from the prior.

That is exact: given the hyperparameters, those effects are independent of all data.
"""

from dataclasses import replace

import numpy as np

from birdint_models.model.equations import BuiltModel
from birdint_models.model.evaluation import NumpyFunction
from birdint_models.model.lattice import Lattice
from birdint_models.model.surveys import Survey
from birdint_models.sampling.structure import Block, Values


def list_surveyed_cells(lattice: Lattice, surveys: list[Survey]) -> np.ndarray:
    return np.unique(np.concatenate([s.cell_year // len(lattice.years) for s in surveys]))


def list_cells_with_data(lattice: Lattice, surveys: list[Survey]) -> np.ndarray:
    """The surveyed cells, and those that the reference survey's routes plausibly cross."""
    crossed = lattice.list_crossed_cells(list_surveyed_cells(lattice, surveys[:1]))
    return np.union1d(list_surveyed_cells(lattice, surveys), crossed)


def renumber_cells(survey: Survey, cell_indices: np.ndarray, n_years: int) -> Survey:
    cell, year = np.divmod(survey.cell_year, n_years)
    return replace(survey, cell_year=np.searchsorted(cell_indices, cell) * n_years + year)


class DrawCompleter:
    """Converts draws of a padded model of the cells `cell_indices` to those of `built`."""

    def __init__(self, built: BuiltModel, cell_indices: np.ndarray, names: set[str]) -> None:
        """`names` are the variables that the completed draws need."""
        model, self.cell_indices = built.model, cell_indices
        self.effects = built.structure.effects
        self.unit_effects = built.structure.list_variables(Block.UNIT, Block.UNIT_TIME)
        n_cells = self.unit_effects[0].shape[0]
        self.unsurveyed_indices = np.setdiff1d(np.arange(n_cells), cell_indices)
        nodes = [model[effect.name].owner for effect in self.unit_effects]
        sds = [node.op.dist_params(node)[1] for node in nodes]
        self._compute_sds = NumpyFunction(sds, model.free_RVs, is_vectorized=True)
        outputs = [model[name] for name in sorted(names - {each.name for each in model.free_RVs})]
        self.ndims = {output.name: output.ndim for output in outputs}
        self._compute_variables = NumpyFunction(outputs, model.free_RVs, is_vectorized=True)

    def complete_draws(self, values: Values, random: np.random.Generator) -> Values:
        """The first axis of every array is the draw."""
        n_draws = len(values[self.effects[0].name])
        values = values | {
            effect.name: values[effect.name][:, : effect.shape[0]]
            for effect in self.effects
            if effect.shape
        }
        for effect, sd in zip(self.unit_effects, self._compute_sds(values), strict=True):
            sampled = values[effect.name][:, : len(self.cell_indices)]
            completed = np.empty((n_draws, *effect.shape))
            if n_unsurveyed := len(self.unsurveyed_indices):
                noise = random.standard_normal((n_draws, n_unsurveyed, *effect.shape[1:]))
                completed[:, self.unsurveyed_indices] = sd * noise
            completed[:, self.cell_indices] = sampled
            values[effect.name] = completed
        variables = self._compute_variables(values)
        for (name, ndim), value in zip(self.ndims.items(), variables, strict=True):
            # A constant, such as an empty vector of coefficients, has no draw axis yet.
            values[name] = np.broadcast_to(value, (n_draws, *value.shape[value.ndim - ndim :]))
        return values
