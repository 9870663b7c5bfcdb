"""Hands a built model to Birdint's sampler, with PyMC's own density as the reference."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import special

from birdint_models.model.equations import BuiltModel, name_row_data
from birdint_models.model.evaluation import NumpyFunction
from birdint_models.model.surveys import Survey
from birdint_models.sampling.graph import translate_model
from birdint_models.sampling.problem import SamplingProblem
from birdint_models.sampling.structure import Block, Observations, Values

N_NODES = 41  # per row and pass, when integrating over a row effect
N_PASSES = 4
MAX_ROW_EFFECT = 40.0
NEGLIGIBLE_LOG_DENSITY = 25.0  # below the row's maximum


def create_problem(built: BuiltModel, surveys: list[Survey]) -> tuple[SamplingProblem, PymcDensity]:
    model, structure = built.model, built.structure
    variables = [*model.free_RVs, *model.observed_RVs, *model.potentials]
    terms = dict(zip((v.name for v in variables), model.logp(variables, sum=False), strict=True))
    sampled = [variable for variable in structure.variables if variable.block is not Block.ROW]
    graph = translate_model(model, structure, pt.sum([terms[v.name].sum() for v in sampled]))

    initial_values = {}
    for variable in (model[each.name] for each in sampled):
        if (value := model.rvs_to_initial_values[variable]) is not None:
            value = pt.as_tensor(value)
            if transform := model.rvs_to_transforms[variable]:
                value = transform.forward(value, *variable.owner.inputs)
            initial_values[model.rvs_to_values[variable].name] = value
    evaluated = NumpyFunction(list(initial_values.values()), ())({})
    problem = SamplingProblem(
        graph,
        graph.read_data(model),
        {survey.name: survey.observations for survey in surveys},
        dict(zip(initial_values, evaluated, strict=True)),
    )
    return problem, PymcDensity(built, surveys, list(terms.values()))


class PymcDensity:
    """The model's log density on given rows, with any row effects integrated out numerically."""

    def __init__(
        self, built: BuiltModel, surveys: list[Survey], terms: list[TensorVariable]
    ) -> None:
        model = built.model
        data = [model[name] for s in surveys for name in name_row_data(s.name, s.observations)]
        self.function = NumpyFunction(terms, [*model.value_vars, *data])
        # By survey: its row effect, and the indices of the terms that have one value per row.
        self.row_effects: dict[str, tuple[str, list[int]]] = {}
        for effect in built.structure.list_variables(Block.ROW):
            for survey in surveys:
                if model[effect.name] in ancestors([model[f"{survey.name}_count"]]):
                    offset = model[f"{survey.name}_row_offset"]
                    inputs = {offset, model.rvs_to_values[model[effect.name]]}
                    indices = [n for n, term in enumerate(terms) if inputs & set(ancestors([term]))]
                    self.row_effects[survey.name] = effect.name, indices

    def __call__(self, values: Values, samples: Mapping[str, Observations]) -> float:
        values, limits = dict(values), {}
        for name, rows in samples.items():
            if name in self.row_effects:
                limits[name] = np.outer([-MAX_ROW_EFFECT, MAX_ROW_EFFECT], np.ones(len(rows.count)))
                rows = rows.select_rows(np.tile(np.arange(len(rows.count)), N_NODES))
            values |= name_row_data(name, rows)
        # Each pass narrows each row's grid to where its integrand is not negligible.
        for _ in range(N_PASSES if limits else 1):
            nodes = {name: np.linspace(low, high, N_NODES) for name, (low, high) in limits.items()}
            values |= {self.row_effects[name][0]: nodes[name].ravel() for name in limits}
            terms, total = dict(enumerate(self.function(values))), 0.0
            for name, grid in nodes.items():
                by_node = np.sum([terms.pop(n) for n in self.row_effects[name][1]], axis=0)
                by_node, spacing = by_node.reshape(grid.shape), grid[1] - grid[0]
                total += np.sum(special.logsumexp(by_node, axis=0) + np.log(spacing))
                is_relevant = by_node > by_node.max(axis=0) - NEGLIGIBLE_LOG_DENSITY
                relevant = np.where(is_relevant, grid, np.nan)
                limits[name] = np.array(
                    [np.nanmin(relevant, 0) - spacing, np.nanmax(relevant, 0) + spacing]
                )
        return total + sum(float(np.sum(term)) for term in terms.values())
