"""One fit's posterior density, and the reparameterization that a set of draws suggests."""

from collections.abc import Mapping

import jax
import numpy as np
from scipy import special

from birdint_models.sampling import program
from birdint_models.sampling.elimination import Elimination, LinearDesign
from birdint_models.sampling.expansion import ResponseExpansion
from birdint_models.sampling.graph import Graph
from birdint_models.sampling.hyperparameter_coordinates import convert_to_coordinates
from birdint_models.sampling.reparameterization import HyperparameterTransform, Reparameterization
from birdint_models.sampling.rows import arrange_rows, concatenate_chunks
from birdint_models.sampling.structure import Block, Observations, Values

SAMPLE_SIZE = 150  # zeros, and as many positive counts, of each response in the density check


class SamplingProblem:
    def __init__(
        self,
        graph: Graph,
        data: Values,
        observations: Mapping[str, Observations],
        initial_values: Values,
    ) -> None:
        """`initial_values` has every unconstrained hyperparameter, and any non-zero effects."""
        self.graph, self.data, self.structure = graph, data, graph.structure
        self.zeros = {effect.name: np.zeros(effect.shape) for effect in self.structure.effects}
        self.initial_values = self.select_free_variables(self.zeros | initial_values)
        self.samples, self.sample_rows, self.expansions, rows = {}, {}, {}, {}
        for response in self.structure.responses:
            name, n_groups = response.name, len(self.zeros[response.group_effects])
            sample = _select_sample(observations[name].count)
            self.samples[name] = observations[name].select_rows(sample)
            rows[name], self.sample_rows[name] = arrange_rows(observations[name], sample)
            field_shape = self.structure.levels[-1].shape
            self.expansions[name] = ResponseExpansion(response, rows[name], n_groups, field_shape)
        self.rows = jax.device_put(rows)
        self.designs = self._probe_designs()

    def select_free_variables(self, values: Values) -> Values:
        return {n: np.asarray(values[n], float) for n in [*self.graph.hyperparameters, *self.zeros]}

    def stack_hyperparameters(self, values: Values) -> np.ndarray:
        unconstrained = np.array([values[name] for name in self.graph.hyperparameters])
        return convert_to_coordinates(unconstrained, self.structure)

    def evaluate_variables(self, free_variables: Values) -> tuple[Values, Values]:
        """Those with the variables that the responses read, and each effect's prior sd."""
        values, sds = jax.device_get(program.evaluate_graph(self.graph, self.data, free_variables))
        return values | free_variables, sds

    def fit_reparameterization(
        self, draws: list[Values], hyper: HyperparameterTransform, max_step: float = np.inf
    ) -> Reparameterization:
        """Expand about the draws' mean, with each row's derivatives averaged over them.

        A finite `max_step` raises the curvature of rows whose Newton step in log rate exceeds it.
        """
        free = [self.select_free_variables(draw) for draw in draws]
        stacked = {name: np.array([each[name] for each in free]) for name in free[0]}
        mean = {name: stacked[name].mean(axis=0) for name in self.zeros}
        mean |= {name: compute_log_mean(stacked[name]) for name in self.graph.hyperparameters}
        point, sds = self.evaluate_variables(self.select_free_variables(mean))
        totals: Values = dict.fromkeys(self.expansions, 0.0)
        for draw in free:
            derivatives = program.differentiate_rows(self.graph, self.data, self.rows, draw)
            for name, (zeros, positives) in jax.device_get(derivatives).items():
                totals[name] += concatenate_chunks(
                    zeros, positives, self.sample_rows[name].n_used_chunks
                )

        groups, quadratics = {}, {}
        for name, expansion in self.expansions.items():
            gradient, curvature = np.asarray(totals[name], float) / len(draws)
            if np.isfinite(max_step):
                curvature = np.maximum(curvature, np.abs(gradient) / max_step)
            groups[name], quadratics[name] = expansion.eliminate_groups(
                gradient, curvature, self.data | point, sds
            )
        elimination = Elimination(self.structure, point, sds, self.data, quadratics, self.designs)
        return Reparameterization(hyper, *elimination.eliminate_levels(), groups)

    def _probe_designs(self) -> dict[str, LinearDesign]:
        """The predictors are linear in the effects, so unit vectors give their design matrices."""
        origin = self.initial_values | self.zeros
        *unit_levels, time_level = self.structure.levels

        def evaluate_effect(name: str, value: np.ndarray) -> Values:
            return self.evaluate_variables(origin | {name: value})[0]

        by_global = [
            evaluate_effect(effect.name, unit_vector.reshape(effect.shape))
            for effect in self.structure.list_variables(Block.GLOBAL)
            for unit_vector in np.eye(int(np.prod(effect.shape)))
        ]
        by_level = [
            evaluate_effect(v.name, self.data[v.basis].sum(axis=0) if v.basis else np.ones(v.shape))
            for v in unit_levels
        ]
        return {
            response.name: LinearDesign(
                np.column_stack(
                    [
                        np.append(each[response.field], each[response.coefficients])
                        for each in by_global
                    ]
                ),
                np.array([each[response.field][: time_level.shape[1]] for each in by_level]),
            )
            for response in self.structure.responses
        }


def compute_log_mean(log_values: np.ndarray) -> np.ndarray:
    """Over the first axis. A mean of logs would follow one draw of a vanishing spread."""
    return special.logsumexp(log_values, axis=0) - np.log(len(log_values))


def _select_sample(count: np.ndarray) -> np.ndarray:
    """Indices of evenly spaced zeros and positive counts."""
    strata = np.flatnonzero(count == 0), np.flatnonzero(count > 0)
    return np.concatenate([rows[:: max(1, -(-len(rows) // SAMPLE_SIZE))] for rows in strata])
