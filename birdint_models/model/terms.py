"""The additive terms of log abundance and of a survey's log rate.

Each random effect is a departure from the level above it, on its natural scale.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import reduce
from operator import add
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from birdint_models.model.builder import ModelBuilder
from birdint_models.model.lattice import (
    MAX_SURFACE_BASIS_SIZE,
    Lattice,
    Modes,
    compute_temporal_modes,
)
from birdint_models.model.priors import Parameter
from birdint_models.model.surveys import Survey
from birdint_models.sampling.structure import Block, Observations

SPATIAL_SHARE = 0.95  # of the cells' variance; the rest lets a cell with no neighbours vary
SLOPE_BASIS_SIZE = 32  # the data resolve less detail in slopes than in levels
ROUTE_SHIFTS = "alpha_surface", "alpha_surface_route_shifts"  # the coefficients and their matrix
MAX_DENSE_CELLS = 1024  # above it, a dense conditional costs more than it gains


@dataclass(frozen=True)
class Term:
    def list_parameters(self) -> Iterator[Parameter]:
        for field in fields(self):
            value = getattr(self, field.name)
            values = value if isinstance(value, tuple) else (value,)
            for each in values:
                if isinstance(each, Term):
                    yield from each.list_parameters()
                elif isinstance(each, Parameter):
                    yield each


class FieldTerm(Term, ABC):
    @abstractmethod
    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        """Values that broadcast to (cell, year). `log_level` is the initial value of their mean."""


class RowTerm(Term, ABC):
    @abstractmethod
    def build_rows(
        self, builder: ModelBuilder, survey: Survey, rows: Observations
    ) -> TensorVariable:
        """One value per row. `rows` holds the survey's arrays as PyMC data."""


@dataclass(frozen=True)
class CovariateEffect(Term):
    """A coefficient times one part of a covariate: its cells' levels, slopes or residuals."""

    name: str
    coefficient: Parameter
    part: Literal["level", "slope", "residuals"] = "level"

    def build_effect(self, builder: ModelBuilder, is_shift: bool = False) -> Any:
        """With `is_shift`, its mean over each cell's routes less its value in the cell."""
        lattice, covariate = builder.lattice, builder.lattice.covariates[self.name]
        if self.part != "level" and not covariate.is_yearly:
            return 0
        if self.coefficient.name not in builder.stored:
            builder.add_parameter(self.coefficient, typical_scale=1 / covariate.sd)

        def select_values(lattice: Lattice) -> np.ndarray:
            return lattice.covariates[self.name].decompose_values(lattice.centred_years)[self.part]

        values = (
            lattice.compute_footprint_shifts(select_values) if is_shift else select_values(lattice)
        )
        data = builder.add_data(f"covariate {self.name}: {self.part}{' shift' * is_shift}", values)
        return builder.model[self.coefficient.name] * data


@dataclass(frozen=True)
class CovariateResiduals(FieldTerm):
    effect: CovariateEffect

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        return self.effect.build_effect(builder)


@dataclass(frozen=True)
class CellCoefficient(FieldTerm):
    """Equation 3: a grand mean, the BCR's departure from it, and the cell's from that."""

    name: str
    mean: Parameter
    sd_bcr: Parameter
    sd_cell: Parameter
    is_slope: bool
    is_spatial: bool  # most of the cells' variance is a conditional autoregression
    is_dense: bool = False  # observers who visit many cells couple those cells' coefficients
    sd_surface: Parameter | None = None  # of a smooth surface that is added to the cells
    covariates: tuple[CovariateEffect, ...] = ()

    @property
    def basis_size(self) -> int:
        return SLOPE_BASIS_SIZE if self.is_slope else MAX_SURFACE_BASIS_SIZE

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        lattice, name = builder.lattice, self.name
        if self.is_slope:
            value = builder.add_parameter(self.mean, typical_scale=1 / len(lattice.years))
        else:
            value = builder.add_parameter(self.mean, initial_value=log_level)
        sd_bcr, is_centred = builder.add_parameter(self.sd_bcr), not self.is_slope
        by_bcr = builder.add_effect(
            f"{name}_bcr", Block.GLOBAL, sd_bcr, ("bcr",), is_stored=True, is_centred=is_centred
        )
        bcr_indices = np.searchsorted(lattice.bcrs, lattice.cells["bcr"])
        value += by_bcr[builder.add_data("bcr_of_cell", bcr_indices)]
        sd = builder.add_parameter(self.sd_cell)
        if self.is_spatial:
            sds = sd * (1 - SPATIAL_SHARE) ** 0.5, sd * SPATIAL_SHARE**0.5
            sd, basis = _combine_variances(builder, *sds, lattice.spatial_modes, "cell")
            effect = builder.add_effect(f"{name}_cell", Block.UNIT, sd, ("cell",), basis=basis.name)
            value += pt.dot(basis, effect)
        else:
            value += builder.add_effect(
                f"{name}_cell",
                Block.UNIT,
                sd,
                ("cell",),
                is_centred=is_centred,
                is_dense=self.is_dense and lattice.shape[0] <= MAX_DENSE_CELLS,
            )
        if self.sd_surface:
            value += _add_surface(builder, name, self.sd_surface, self.basis_size)
        value = sum((effect.build_effect(builder) for effect in self.covariates), value)
        return self._broadcast_over_years(builder, builder.store_variable(name, value, ("cell",)))

    def build_footprint_shift(self, builder: ModelBuilder) -> Any:
        """What averaging the surface and covariates over a cell's routes adds to the field."""
        parts = [effect.build_effect(builder, is_shift=True) for effect in self.covariates]
        if (name := f"{self.name}_surface") in builder.model.named_vars:
            shifts = builder.lattice.compute_footprint_shifts(
                lambda lattice: lattice.compute_surface_basis(self.basis_size)
            )
            parts.append(pt.dot(builder.add_basis(f"{name}_shifts", shifts), builder.model[name]))
        return self._broadcast_over_years(builder, sum(parts, pt.zeros(1)))

    def _broadcast_over_years(self, builder: ModelBuilder, value: TensorVariable) -> TensorVariable:
        if not self.is_slope:
            return value[:, None]
        return value[:, None] * builder.add_data("centred_year", builder.lattice.centred_years)


@dataclass(frozen=True)
class FootprintShift(FieldTerm):
    """Long routes see the surfaces and covariates of the cells that they plausibly cross.

    Independent effects stay those of the first cell: counts could not measure their spread from a
    mean of many.
    """

    coefficients: tuple[CellCoefficient, ...]
    residuals: tuple[CovariateResiduals, ...]

    def build_field(self, builder: ModelBuilder, log_level: float) -> Any:
        if not builder.lattice.has_footprints:
            return 0
        parts = (term.effect.build_effect(builder, is_shift=True) for term in self.residuals)
        return sum(parts, sum(term.build_footprint_shift(builder) for term in self.coefficients))


@dataclass(frozen=True)
class YearlyNoise(FieldTerm):
    """Equation 1: independent departures from each cell's line."""

    sd: Parameter

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        sd = builder.add_parameter(self.sd)
        return builder.add_effect("cell_year", Block.UNIT_TIME, sd, ("cell", "year"))


@dataclass(frozen=True)
class CellCurves(FieldTerm):
    """Yearly noise, and a random walk for each cell."""

    order: int  # of the differences that are independent
    sd_noise: Parameter
    sd_curve: Parameter
    n_coupled_modes: int | None = None  # as in `Variable`

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        sd_noise, sd_curve = map(builder.add_parameter, (self.sd_noise, self.sd_curve))
        modes = compute_temporal_modes(len(builder.lattice.years), self.order)
        sd, basis = _combine_variances(builder, sd_noise, sd_curve, modes, "year")
        effect = builder.add_effect(
            "cell_year",
            Block.UNIT_TIME,
            sd,
            ("cell", "year"),
            basis=basis.name,
            n_coupled_modes=self.n_coupled_modes,
        )
        return pt.dot(effect, basis.T)


@dataclass(frozen=True)
class RangeTrajectory(FieldTerm):
    """A random walk, independent year effects or both, shared by all cells, less their line."""

    order: int
    sd_curve: Parameter | None
    sd_year: Parameter | None

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        basis, variance = _add_modes(
            builder, "year", compute_temporal_modes(len(builder.lattice.years), self.order)
        )
        if self.sd_year is None:
            assert self.sd_curve
            sd, loading = builder.add_parameter(self.sd_curve), pt.sqrt(variance)
        else:
            sd, loading = builder.add_parameter(self.sd_year), variance > 0
            if self.sd_curve:
                sd = pt.sqrt(sd**2 + builder.add_parameter(self.sd_curve) ** 2 * variance)
        return pt.dot(
            basis, loading * builder.add_effect("curve_range", Block.GLOBAL, sd, ("year",))
        )


@dataclass(frozen=True)
class Intercept(FieldTerm):
    """From a cell's abundance to the rate of a survey other than the reference."""

    value: Parameter

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        return builder.add_parameter(self.value, initial_value=log_level)


@dataclass(frozen=True)
class YearEffect(FieldTerm):
    """One survey's departure in each year, centred over the years."""

    values: Parameter

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        values = builder.add_parameter(self.values, ("year",))
        return values - values.mean()


@dataclass(frozen=True)
class UnitEffect(FieldTerm):
    """One survey's departure in each cell, from its level or from its slope."""

    name: str
    sd: Parameter
    is_slope: bool = False

    def build_field(self, builder: ModelBuilder, log_level: float) -> TensorVariable:
        sd = builder.add_parameter(self.sd)
        level = None if self.is_slope else "alpha_cell"
        effect = builder.add_effect(
            self.name, Block.UNIT, sd, ("cell",), is_stored=True, is_shared=False, level=level
        )
        if self.is_slope:
            return effect[:, None] * builder.add_data("centred_year", builder.lattice.centred_years)
        return effect[:, None]


@dataclass(frozen=True)
class FixedEffects(RowTerm):
    name: str  # of the vector of all coefficients
    coefficients: tuple[Parameter, ...]  # one per column of the survey's covariates

    def build_rows(
        self, builder: ModelBuilder, survey: Survey, rows: Observations
    ) -> TensorVariable:
        scales = 1 / survey.covariates.abs().max().clip(lower=1)
        coefficients = [
            builder.add_parameter(coefficient, typical_scale=scale)
            for coefficient, scale in zip(self.coefficients, scales, strict=True)
        ]
        vector = pt.stack(coefficients) if coefficients else pt.zeros(0)
        return pt.dot(rows.covariates, pm.Deterministic(self.name, vector))


@dataclass(frozen=True)
class GroupEffect(RowTerm):
    """An effect for each observer, site, or pair of both. They are too many to store."""

    survey_name: str
    sd: Parameter
    spans_cells: bool
    sd_route: Parameter | None = None  # of an effect that a route's observers share
    follows_surface: bool = False  # a route has the abundance surface's value at its start

    def describe_variables(self) -> dict[str, Any]:
        """The fields of `Response` that concern groups."""
        name = self.survey_name
        return {
            "group_totals": f"{name}_group_totals",
            "group_effects": self.sd.name.removeprefix("sd_"),
            "groups_span_units": self.spans_cells,
            "parent_effects": self.sd_route and self.sd_route.name.removeprefix("sd_"),
            "group_parents": f"{name}_group_routes" if self.sd_route else None,
            "parent_shifts": ROUTE_SHIFTS if self.sd_route and self.follows_surface else None,
        }

    def build_rows(
        self, builder: ModelBuilder, survey: Survey, rows: Observations
    ) -> TensorVariable:
        names, parts = self.describe_variables(), []
        if survey.group_routes is not None:
            n_routes = int(survey.group_routes.max()) + 1
            by_route = _build_route_shift(builder, n_routes) if self.follows_surface else []
            if self.sd_route:
                sd = builder.add_parameter(self.sd_route)
                by_route += [builder.add_effect(names["parent_effects"], Block.GROUP, sd, n_routes)]
            if by_route:
                routes = survey.group_routes.astype(np.int32)
                parts.append(
                    reduce(add, by_route)[
                        builder.add_data(f"{self.survey_name}_group_routes", routes)
                    ]
                )
        sd = builder.add_parameter(self.sd)
        by_group = builder.add_effect(names["group_effects"], Block.GROUP, sd, survey.n_groups)
        return pm.Deterministic(names["group_totals"], sum(parts, by_group))[rows.group]


def _build_route_shift(builder: ModelBuilder, n_routes: int) -> list[Any]:
    """The abundance surface at each route's start less that at its cell's centre, if both exist."""
    surface = builder.model.named_vars.get(ROUTE_SHIFTS[0])
    shifts = (
        None if surface is None else builder.lattice.compute_route_shifts(MAX_SURFACE_BASIS_SIZE)
    )
    if shifts is None:
        return []
    shifts = np.pad(shifts, [(0, n_routes - len(shifts)), (0, 0)])
    return [pt.dot(builder.add_basis(ROUTE_SHIFTS[1], shifts), surface)]


def _add_surface(builder: ModelBuilder, name: str, sd: Parameter, max_size: int) -> Any:
    functions = builder.lattice.compute_surface_basis(max_size)
    if not functions.size:  # no cell has a neighbour
        return 0
    basis = builder.add_basis(f"{name}_surface_basis", functions)
    coefficients = builder.add_effect(
        f"{name}_surface",
        Block.UNIT_BASIS,
        builder.add_parameter(sd),
        functions.shape[1],
        basis=basis.name,
        level=f"{name}_cell",
    )
    return pt.dot(basis, coefficients)


def _add_modes(builder: ModelBuilder, dim: str, modes: Modes) -> tuple[TensorVariable, ...]:
    add_basis = builder.add_basis if dim == "cell" else builder.add_data
    basis = add_basis(f"{dim}_basis", modes.basis)
    return basis, builder.add_data(f"{dim}_variance", modes.variance)


def _combine_variances(
    builder: ModelBuilder,
    sd_independent: TensorVariable,
    sd_correlated: TensorVariable,
    modes: Modes,
    dim: str,
) -> tuple[TensorVariable, TensorVariable]:
    """The sd of each mode, and the basis. Independent noise is independent in that basis too."""
    basis, variance = _add_modes(builder, dim, modes)
    return pt.sqrt(sd_independent**2 + sd_correlated**2 * variance), basis
