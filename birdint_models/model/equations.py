"""Builds the PyMC model, and the sampler's description of it, from the specification."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from birdint_models.model.builder import ModelBuilder
from birdint_models.model.lattice import Lattice
from birdint_models.model.specification import ObservationModel, Specification, specify_model
from birdint_models.model.surveys import Survey
from birdint_models.model.terms import FixedEffects, GroupEffect
from birdint_models.sampling.structure import Observations, Response, Structure, Values
from birdint_models.settings import ModelSettings


@dataclass(frozen=True)
class BuiltModel:
    specification: Specification
    model: pm.Model
    structure: Structure
    stored: dict[str, tuple[str, ...]]  # dimensions, by variable name
    unsupported: list[str]  # what Birdint's own sampler cannot take
    log_rates: dict[str, TensorVariable]  # by survey


def build_model(lattice: Lattice, surveys: list[Survey], options: ModelSettings) -> pm.Model:
    """For `pm.sample`."""
    return assemble_model(lattice, surveys, options, is_for_nuts=True).model


def assemble_model(
    lattice: Lattice, surveys: list[Survey], options: ModelSettings, is_for_nuts: bool = False
) -> BuiltModel:
    flocking = any(survey.flocking for survey in surveys)
    protocols = {survey.name: survey.protocol for survey in surveys}
    specification = specify_model(protocols, options, flocking, lattice.covariate_scales)
    builder = ModelBuilder(lattice, options, is_for_nuts)
    log_levels = [np.log((s.count.sum() + 1) / np.exp(s.offset).sum()) for s in surveys]
    log_rates, responses = {}, []
    with builder.model:
        parts = (term.build_field(builder, log_levels[0]) for term in specification.abundance_terms)
        log_gamma = builder.store_variable("log_gamma", reduce(add, parts), ("cell", "year"))
        for model, survey, level in zip(
            specification.observation_models, surveys, log_levels, strict=True
        ):
            name = survey.name
            parts = (term.build_field(builder, level - log_levels[0]) for term in model.field_terms)
            by_cell = reduce(add, parts, log_gamma)
            field = pm.Deterministic(f"{name}_field", by_cell.flatten())
            arrays = name_row_data(name, survey.observations)
            data = {key: builder.add_data(key, value) for key, value in arrays.items()}
            rows = Observations(*(data.get(f"{name}_row_{part}") for part in Observations._fields))
            parts = (term.build_rows(builder, survey, rows) for term in model.row_terms)
            log_rates[name] = reduce(add, parts, field[rows.field_index] + rows.offset)
            model.likelihood.observe_counts(builder, name, log_rates[name], rows)
            if survey is surveys[0]:
                _store_expected_counts(builder, model, survey, by_cell)
            if response := _describe_response(model, field.name):
                responses.append(response)
            else:
                builder.unsupported.append(f"the row terms of {name}")
    structure = Structure(
        tuple(builder.variables), tuple(responses), frozenset(builder.basis_names)
    )
    return BuiltModel(
        specification, builder.model, structure, builder.stored, builder.unsupported, log_rates
    )


def name_row_data(survey_name: str, observations: Observations) -> Values:
    """The arrays by their names in the PyMC model."""
    parts = observations._asdict().items()
    return {f"{survey_name}_row_{part}": value for part, value in parts if value is not None}


def _store_expected_counts(
    builder: ModelBuilder, model: ObservationModel, survey: Survey, field: TensorVariable
) -> None:
    """Each cell's log mean count on its own routes, by experienced observers, in its mean year.

    It averages the routes' estimated effects, since a lognormal mean follows the prior's tail.
    """
    n_cells, n_years = builder.lattice.shape
    keys, n_runs = np.unique(
        survey.cell_year // n_years * survey.n_groups + survey.group, return_counts=True
    )
    cells, groups = np.divmod(keys, survey.n_groups)
    cell_runs = np.bincount(cells, n_runs, n_cells)
    arrays = {"cells": cells, "groups": groups, "weights": n_runs / cell_runs[cells]}
    arrays |= {
        "unsurveyed": (cell_runs == 0).astype(float),
        "offset": np.array(survey.offset.mean()),
    }
    data = {
        name: builder.add_data(f"expected_count_{name}", value) for name, value in arrays.items()
    }
    effects = pt.exp(builder.model[f"{survey.name}_group_totals"][data["groups"]])
    scale = pt.inc_subtensor(data["unsurveyed"][data["cells"]], data["weights"] * effects)
    omega = builder.model[model.likelihood_parameters[0]]
    value = field.mean(axis=1) + data["offset"] + pt.log((1 - omega) * scale)
    builder.store_variable("log_birds_per_route", value, ("cell",))


def _describe_response(model: ObservationModel, field_name: str) -> Response | None:
    match model.row_terms:
        case (FixedEffects() as fixed, GroupEffect() as groups):
            return Response(
                model.name,
                model.likelihood,
                model.likelihood_parameters,
                field_name,
                fixed.name,
                **groups.describe_variables(),
            )
    return None
