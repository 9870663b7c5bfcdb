"""Block Gaussian elimination of the levels from the bottom up, giving their conditionals.

Only a dense level makes the cost grow faster than the number of units.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from birdint_models.sampling.expansion import ReducedQuadratic
from birdint_models.sampling.reparameterization import (
    DiagonalModes,
    GlobalConditional,
    LevelConditional,
)
from birdint_models.sampling.rows import pad_last_axis
from birdint_models.sampling.structure import Block, Response, Structure, Values, Variable

MAX_LEVEL_SHARE = 0.999  # 1 would give the likelihood infinite precision as the level's sd vanishes


class LinearDesign(NamedTuple):
    """The derivatives of one response's predictors by the effects."""

    global_columns: np.ndarray  # (field, then coefficients) by global effect
    unit_loadings: np.ndarray  # unit level by time


class _System(NamedTuple):
    """A precision and gradient, on the upper effects and then each remaining level's units."""

    upper: np.ndarray
    cross: np.ndarray  # units by upper effects
    units: Any  # sparse, unless a level is dense
    gradient: np.ndarray


@dataclass
class Elimination:
    structure: Structure
    point: Values  # the model's variables at the point of expansion
    sds: Values
    data: Values
    quadratics: dict[str, ReducedQuadratic]  # by response
    designs: dict[str, LinearDesign]  # by response

    def __post_init__(self) -> None:
        *self.unit_levels, self.time_level = self.structure.levels
        self.n_units, self.n_times = self.time_level.shape
        effects = self.structure.list_variables(Block.GLOBAL)
        self.global_point = np.concatenate([self.point[effect.name].ravel() for effect in effects])
        self.bases = self.structure.list_variables(Block.UNIT_BASIS)
        self.upper_point = np.concatenate(
            [self.global_point, *(self.point[v.name] for v in self.bases)]
        )

    def eliminate_levels(self) -> tuple[GlobalConditional, dict[str, LevelConditional]]:
        time_conditional, system, columns = self._eliminate_time_level()
        system = self._insert_basis_coefficients(system)
        for response in self.structure.responses:
            if response.parent_shifts and response.parent_shifts[1] in self.data:
                system = self._add_parent_shifts(system, response, *columns[response.name])
        if any(level.is_dense or level.basis for level in self.unit_levels):
            system = system._replace(units=system.units.toarray())
        conditionals, regressions = {self.time_level.name: time_conditional}, {}
        for level in reversed(self.unit_levels):
            conditionals[level.name], regressions[level.name], system = self._eliminate_unit_level(
                level, system
            )
        upper = GlobalConditional(system.upper, system.gradient + system.upper @ self.upper_point)
        for variable in reversed(self.bases):
            upper, conditionals[variable.name] = self._eliminate_basis(
                variable, upper, regressions[str(variable.level)]
            )
        return upper, conditionals

    def _eliminate_time_level(self) -> tuple[LevelConditional, _System, dict[str, tuple]]:
        """With this level at its conditional mean, also the system of the higher blocks, and each
        response's design on the global effects and on the units.
        """
        field_size, n_global = self.n_units * self.n_times, len(self.global_point)
        loadings = {n: np.tile(d.unit_loadings, self.n_units) for n, d in self.designs.items()}
        coupling: Any = 0.0
        for name, quadratic in self.quadratics.items():
            unit_columns = pad_last_axis(loadings[name], len(quadratic.gradient), float).T
            design = np.hstack([self.designs[name].global_columns, unit_columns])
            coupling += quadratic.multiply_precision(design)[:field_size]
        level, shape = self.time_level, self.time_level.shape
        basis = self.data[level.basis] if level.basis else np.eye(self.n_times)
        sd = np.broadcast_to(self.sds[level.name], self.n_times).astype(float)
        conditional, regression = self._condition_time_level(
            basis.T @ sum(each.unit_blocks for each in self.quadratics.values()) @ basis,
            np.sum([q.gradient[:field_size].reshape(shape) for q in self.quadratics.values()], 0)
            @ basis,
            basis.T @ coupling.reshape(*shape, -1),
        )

        def split_columns(values: np.ndarray, n_rows: int) -> tuple[np.ndarray, sparse.csr_array]:
            flat = values.reshape(field_size, -1)
            dense = np.pad(flat[:, :n_global], [(0, n_rows - field_size), (0, 0)])
            return dense, self._build_unit_columns(flat[:, n_global:].T, n_rows)

        dense, by_unit = split_columns(regression / sd[:, None], field_size)
        whitened_gradient = -(self.point[level.name] / sd).ravel()
        system = _System(
            dense.T @ dense,
            by_unit.T @ dense,
            by_unit.T @ by_unit,
            np.append(whitened_gradient @ dense, by_unit.T @ whitened_gradient),
        )
        regression, columns = basis @ regression, {}
        for name, quadratic in self.quadratics.items():
            dense, by_unit = split_columns(regression, len(quadratic.gradient))
            dense += self.designs[name].global_columns
            by_unit += self._build_unit_columns(loadings[name], len(dense))
            columns[name] = dense, by_unit
            product, factor = quadratic.multiply_precision(dense), quadratic.group_factor @ by_unit
            system = _System(
                system.upper + dense.T @ product,
                system.cross + by_unit.T @ product,
                system.units + by_unit.T @ quadratic.direct @ by_unit - factor.T @ factor,
                system.gradient
                + np.append(quadratic.gradient @ dense, by_unit.T @ quadratic.gradient),
            )
        return conditional, system._replace(units=sparse.csr_array(system.units)), columns

    def _condition_time_level(
        self, blocks: np.ndarray, gradient: np.ndarray, coupling: np.ndarray
    ) -> tuple[LevelConditional, np.ndarray]:
        """Arrays are by unit and mode. Returns the regression on the global effects and levels."""
        level, n_global = self.time_level, len(self.global_point)
        point, sd = self.point[level.name], np.asarray(self.sds[level.name], float)
        size = min(level.n_coupled_modes or self.n_times, self.n_times)
        # Each later mode has only its own precision, and depends on a global effect through that.
        diagonal = np.maximum(np.einsum("ujj->uj", blocks)[:, size:], 0)
        loadings = coupling[:, size:, :n_global].sum(axis=0) / (diagonal.sum(0) + 1e-30)[:, None]
        coupling[:, size:, :n_global] = diagonal[..., None] * loadings

        totals = np.array([self._rotate_to_natural_basis(each) for each in self.unit_levels])
        for variable in self.bases:
            index = [each.name for each in self.unit_levels].index(str(variable.level))
            totals[index] += self.data[str(variable.basis)] @ self.point[variable.name]
        information = gradient + coupling[..., :n_global] @ self.global_point
        information += np.einsum("ujl,lu->uj", coupling[..., n_global:], totals)
        blocks = blocks[:, :size, :size]
        information += np.hstack([np.matvec(blocks, point[:, :size]), diagonal * point[:, size:]])

        block_sd, diagonal_sd = np.split(np.broadcast_to(sd, self.n_times), [size])
        eigenvectors, precision, covariance = _diagonalise_blocks(blocks, np.diag(block_sd))
        regression = -np.concatenate(
            [
                covariance @ coupling[:, :size],
                coupling[:, size:] / (diagonal + diagonal_sd**-2)[..., None],
            ],
            axis=1,
        )
        by_mode = _convert_to_single(coupling.T)
        remainder = DiagonalModes(
            precision=_convert_to_single(diagonal.T),
            information_vector=_convert_to_single(information[:, size:].T),
            global_loadings=_convert_to_single(loadings.T),
            level_couplings=list(by_mode[n_global:, size:]),
        )
        return LevelConditional(
            eigenvectors=eigenvectors,
            precision=precision,
            reference_sd=block_sd if sd.ndim else sd,
            variance_shares=(eigenvectors**2).reshape(size, -1) if sd.ndim else None,
            information_vector=_convert_to_single(information[:, :size].T),
            global_coupling=by_mode[:n_global, :size].reshape(n_global, -1),
            level_couplings=list(by_mode[n_global:, :size]),
            diagonal_modes=remainder if size < self.n_times else None,
        ), regression

    def _insert_basis_coefficients(self, system: _System) -> _System:
        """Their rows and columns follow from their levels', and go after the global effects'."""
        if not self.bases:
            return system
        design = self._build_basis_design()
        corner, product = design.T @ system.cross, system.units @ design
        upper_gradient, unit_gradient = np.split(system.gradient, [len(system.upper)])
        return _System(
            np.block([[system.upper, corner.T], [corner, design.T @ product]]),
            np.hstack([system.cross, product]),
            system.units,
            np.concatenate([upper_gradient, unit_gradient @ design, unit_gradient]),
        )

    def _build_basis_design(self) -> np.ndarray:
        """The units of every level by the coefficients of every basis."""
        blocks = [
            np.kron([[v.level == each.name] for each in self.unit_levels], self.data[str(v.basis)])
            for v in self.bases
        ]
        return np.hstack(blocks).astype(float)

    def _add_parent_shifts(
        self, system: _System, response: Response, on_global: np.ndarray, on_units: Any
    ) -> _System:
        """The terms of basis coefficients that also shift the response's parent effects."""
        quadratic = self.quadratics[response.name].parent_shifts
        assert quadratic and response.parent_shifts
        effect, matrix = response.parent_shifts[0], self.data[response.parent_shifts[1]]
        blocks = [
            matrix if v.name == effect else np.zeros((len(matrix), *v.shape)) for v in self.bases
        ]
        loadings = np.hstack([np.zeros((len(matrix), len(self.global_point))), *blocks])
        by_unit = quadratic.cross @ on_units
        by_upper = np.hstack([quadratic.cross @ on_global, by_unit @ self._build_basis_design()])
        half = loadings.T @ (by_upper + quadratic.precision[:, None] * loadings / 2)
        return _System(
            system.upper + half + half.T,
            system.cross + by_unit.T @ loadings,
            system.units,
            system.gradient + np.pad(quadratic.gradient @ loadings, (0, len(system.cross))),
        )

    def _eliminate_unit_level(
        self, level: Variable, system: _System
    ) -> tuple[LevelConditional, np.ndarray, _System]:
        """Removes the system's last level. Also returns its regression on the upper effects."""
        n_units = self.n_units
        start = len(system.cross) - n_units
        own, side = system.units[start:, start:], system.units[start:, :start]
        cross, gradient = system.cross[start:], system.gradient[-n_units:]
        couplings = [side[:, first : first + n_units] for first in range(0, start, n_units)]
        sd, point = np.asarray(self.sds[level.name], float), self._rotate_to_natural_basis(level)
        if level.is_dense or level.basis:
            basis = self.data[level.basis] if level.basis else np.eye(n_units)
            eigenvectors, precision, [covariance] = _diagonalise_blocks(own[None], basis * sd)
            prior, retained_own, retained = basis / sd**2 @ basis.T, own, couplings
        else:
            blocks = own.diagonal()[:, None, None]
            eigenvectors, precision, variances = _diagonalise_blocks(blocks, sd.reshape(1, 1))
            couplings = [coupling.sum(axis=1) for coupling in couplings]
            diagonals = variances.ravel(), np.full(n_units, sd**-2), blocks.ravel(), *couplings
            covariance, prior, retained_own, *retained = map(sparse.diags_array, diagonals)

        information = gradient + retained_own @ point + cross @ self.upper_point
        for coupling, higher_level in zip(retained, self.unit_levels, strict=False):
            information += coupling @ self._rotate_to_natural_basis(higher_level)
        conditional = LevelConditional(
            eigenvectors=eigenvectors,
            precision=precision,
            reference_sd=sd,
            variance_shares=(eigenvectors**2).reshape(n_units, -1) if level.basis else None,
            information_vector=_convert_to_single(information[None]),
            global_coupling=_convert_to_single(cross.T),
            level_couplings=[_convert_to_single(np.atleast_2d(each.T)) for each in couplings],
        )

        stack_columns = sparse.hstack if sparse.issparse(covariance) else np.hstack
        on_upper = -(covariance @ cross)
        on_units = -(covariance @ stack_columns(retained)) if retained else side
        total, gradient = own + prior, gradient - prior @ point
        residual = cross + total @ on_upper
        upper_half = on_upper.T @ (cross + residual) / 2
        units_half = on_units.T @ (side + total @ on_units / 2)
        reduced = _System(
            system.upper + upper_half + upper_half.T,
            system.cross[:start] + side.T @ on_upper + on_units.T @ residual,
            system.units[:start, :start] + units_half + units_half.T,
            system.gradient[:-n_units] + np.append(gradient @ on_upper, on_units.T @ gradient),
        )
        return conditional, on_upper, reduced

    def _eliminate_basis(
        self, variable: Variable, upper: GlobalConditional, level_regression: np.ndarray
    ) -> tuple[GlobalConditional, LevelConditional]:
        """Split off the last of the upper effects, which are the coefficients `variable`."""
        (precision, information), [size] = upper, variable.shape
        sd, level_sd = (
            np.asarray(self.sds[str(n)], float) for n in (variable.name, variable.level)
        )
        cross, own_information = precision[-size:, :-size], information[-size:]
        eigenvalues, eigenvectors = np.linalg.eigh(sd**2 * precision[-size:, -size:])
        eigenvalues = np.maximum(eigenvalues, 0)
        regression = cross.T @ (sd**2 * eigenvectors / (1 + eigenvalues)) @ eigenvectors.T
        # The derivative of each log eigenvalue by the level's log variance, negated.
        absorbed = level_regression[:, len(precision) - size : len(precision)] @ eigenvectors
        shares = np.sum((absorbed * sd / level_sd) ** 2, axis=0) / (eigenvalues + 1e-9)
        shares = np.minimum(shares, MAX_LEVEL_SHARE)[:, None]
        arrays = (
            eigenvectors[..., None],
            eigenvalues[:, None],
            own_information[None],
            cross.T,
            shares,
        )
        vectors, ratios, vector, coupling, shares = map(_convert_to_single, arrays)
        return GlobalConditional(
            precision[:-size, :-size] - regression @ cross,
            information[:-size] - regression @ own_information,
        ), LevelConditional(vectors, ratios, sd, None, vector, coupling, [], level_sd, shares)

    def _build_unit_columns(self, loadings: np.ndarray, n_rows: int) -> sparse.csr_array:
        """A matrix in which each value of the field loads on its own unit at each level."""
        level, row = np.indices(loadings.shape).reshape(2, -1)
        column = level * self.n_units + row // self.n_times
        shape = (n_rows, len(loadings) * self.n_units)
        return sparse.csr_array((loadings.ravel(), (row, column)), shape)

    def _rotate_to_natural_basis(self, level: Variable) -> np.ndarray:
        value = self.point[level.name]
        return self.data[level.basis] @ value if level.basis else value


def _diagonalise_blocks(blocks: np.ndarray, prior_factor: np.ndarray) -> tuple[np.ndarray, ...]:
    """Eigenvectors and precisions as in `LevelConditional`, and each block's covariance."""
    precision, eigenvectors = np.linalg.eigh(prior_factor.T @ blocks @ prior_factor)
    precision, basis = np.maximum(precision, 0), prior_factor @ eigenvectors
    covariance = basis / (precision + 1)[:, None, :] @ basis.mT
    return *(
        _convert_to_single(np.moveaxis(a, 0, -1)) for a in (eigenvectors, precision)
    ), covariance


def _convert_to_single(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)
