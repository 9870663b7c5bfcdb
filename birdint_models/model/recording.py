"""Selects what is kept of each draw, and applies the convergence rule to it."""

from concurrent.futures import Executor

import numpy as np

from birdint_models.model.equations import BuiltModel
from birdint_models.model.lattice import Lattice
from birdint_models.model.posterior import STATISTICS, round_log_gamma
from birdint_models.model.predictive import Replicator, RowPredictor
from birdint_models.model.surveys import Survey
from birdint_models.model.unsurveyed import DrawCompleter, list_cells_with_data
from birdint_models.sampling.convergence import Diagnosis, diagnose_draws
from birdint_models.sampling.sampler import Draws
from birdint_models.sampling.structure import Values
from birdint_models.settings import SamplerSettings

REPLICATES_PER_CHAIN = 50


class Recorder:
    def __init__(
        self,
        built: BuiltModel,
        lattice: Lattice,
        surveys: list[Survey],
        sampler: SamplerSettings,
        held_out: Survey | None = None,
        cell_indices: np.ndarray | None = None,
    ) -> None:
        """With `cell_indices`, the draws that it is given are of a padded model of those cells."""
        self.stored, self.lattice, self.surveys, self.sampler = (
            built.stored,
            lattice,
            surveys,
            sampler,
        )
        self.replicators = [Replicator(built, survey) for survey in surveys]
        self.held_out = RowPredictor(built, held_out) if held_out else None
        self.completer = None
        if cell_indices is not None:
            self.completer = DrawCompleter(built, cell_indices, self.variable_names)

    @property
    def variable_names(self) -> set[str]:
        """Those that `record_draws` reads."""
        return set(self.stored).union(*(each.variable_names for each in self.replicators))

    def record_draws(self, values: Values, chain: int, first_index: int) -> Values:
        """The first axis of every array is the draw."""
        random = np.random.default_rng([self.sampler.seed, chain, first_index + 1])
        if self.completer:
            values = self.completer.complete_draws(values, random)
        kept = {
            n: values[n].astype(np.float32) if dims else values[n]
            for n, dims in self.stored.items()
        }
        kept["log_gamma"] = round_log_gamma(kept["log_gamma"])
        n_draws = len(kept["log_gamma"])

        def select_draw(offset: int) -> Values:
            return {name: array[offset] for name, array in values.items()}

        if self.held_out:
            log_rates = map(self.held_out.compute_log_rates, map(select_draw, range(n_draws)))
            kept["held_out_log_rate"] = np.array(list(log_rates), np.float32)
        kept["replicated"] = np.full((n_draws, len(self.surveys), len(STATISTICS)), np.nan)
        replicated = range(0, self.sampler.draws, self.sampler.draws // REPLICATES_PER_CHAIN)
        for offset in range(n_draws):
            if first_index + offset in replicated:
                kept["replicated"][offset] = [
                    r.replicate_statistics(select_draw(offset), random) for r in self.replicators
                ]
        return kept

    def diagnose_convergence(self, pool: Executor, draws: Draws, can_extend: bool) -> Diagnosis:
        """Of every stored variable and the range index. Those without a cell axis are scalars."""
        arrays = {name: (dims, draws[name]) for name, dims in self.stored.items() if dims}
        arrays["range index"] = ("year",), self._compute_range_index(draws["log_gamma"])
        coordinates = {"bcr": self.lattice.bcrs, "year": self.lattice.years}
        scalars = {name: draws[name] for name, dims in self.stored.items() if not dims} | {
            f"{name}[{label}]": values[..., index]
            for name, (dims, values) in arrays.items()
            for index, label in enumerate(coordinates.get(dims[0], ()))
        }
        cell_arrays = [values for dims, values in arrays.values() if dims[0] == "cell"]
        return diagnose_draws(scalars, cell_arrays, draws["diverging"], pool.map, can_extend)

    def _compute_range_index(self, log_gamma: np.ndarray) -> np.ndarray:
        """By chain, draw and year, up to a constant factor."""
        lattice, cells = self.lattice, list_cells_with_data(self.lattice, self.surveys)
        weights = np.maximum(lattice.area_shares[cells], 1e-9)  # all may lie outside the regions
        weights *= lattice.areas_km2[cells]
        return np.array([[weights @ np.exp(draw[cells]) for draw in chain] for chain in log_gamma])
