"""Counts replicated from the posterior, for comparison with the observed ones."""

import numpy as np

from birdint_models.model.equations import BuiltModel, name_row_data
from birdint_models.model.evaluation import NumpyFunction
from birdint_models.model.surveys import Survey
from birdint_models.sampling.structure import Values

MAX_ROWS = 20_000


def compute_statistics(counts: np.ndarray) -> np.ndarray:
    """In the order of `posterior.STATISTICS`. Dispersion is the variance over the mean."""
    return np.array([np.mean(counts == 0), counts.var() / (counts.mean() or 1), counts.max()])


class RowPredictor:
    """Evaluates the PyMC model's log rate of given rows, at a draw."""

    def __init__(self, built: BuiltModel, survey: Survey) -> None:
        [self.model] = (m for m in built.specification.observation_models if m.name == survey.name)
        self.rows = survey.observations
        self._data = name_row_data(survey.name, self.rows)
        model = built.model
        known = [*model.free_RVs, *model.deterministics, *(model[name] for name in self._data)]
        self._function = NumpyFunction([built.log_rates[survey.name]], known)
        inputs = {*self._function.input_names, *self.model.likelihood_parameters}
        self.variable_names = inputs - self._data.keys()

    def compute_log_rates(self, draw: Values) -> np.ndarray:
        return self._function(draw | self._data)[0]


class Replicator(RowPredictor):
    """Replicates a survey's rows, or `MAX_ROWS` of them at even intervals."""

    def __init__(self, built: BuiltModel, survey: Survey) -> None:
        n_rows = len(survey.count)
        super().__init__(built, survey.select_rows(np.arange(0, n_rows, -(-n_rows // MAX_ROWS))))
        self.observed = compute_statistics(self.rows.count)

    def replicate_statistics(self, draw: Values, random: np.random.Generator) -> np.ndarray:
        log_rate = self.compute_log_rates(draw)
        parameters = tuple(draw[name] for name in self.model.likelihood_parameters)
        likelihood, keep_rate = self.model.likelihood, self.rows.zero_keep_rate
        return compute_statistics(
            likelihood.draw_counts(np.exp(log_rate), random, parameters, keep_rate)
        )
