"""A quadratic expansion of one response's likelihood, with its group effects integrated out."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from birdint_models.sampling.reparameterization import GroupConditional
from birdint_models.sampling.rows import (
    N_LANES,
    ResponseRows,
    concatenate_chunks,
    interleave_lanes,
    pad_last_axis,
    round_up_size,
)
from birdint_models.sampling.structure import Response, Values

MIN_PAIRS_PER_GROUP = 4  # as in ten years of the BBS


class ShiftQuadratic(NamedTuple):
    """The terms of a shift that is added to each parent's effect. Rows are parents."""

    precision: np.ndarray
    cross: Any  # sparse, with (field, coefficients)
    gradient: np.ndarray


class ReducedQuadratic(NamedTuple):
    """On (field, coefficients). The precision is `direct - group_factor.T @ group_factor`."""

    direct: sparse.csr_array
    group_factor: sparse.csr_array
    gradient: np.ndarray
    unit_blocks: np.ndarray  # the precision's times-by-times diagonal block for each unit
    parent_shifts: ShiftQuadratic | None

    def multiply_precision(self, columns: np.ndarray) -> np.ndarray:
        return self.direct @ columns - self.group_factor.T @ (self.group_factor @ columns)


class ResponseExpansion:
    """Holds the sparsity pattern. A pair is a group and a field index that have rows in common."""

    def __init__(
        self, response: Response, rows: ResponseRows, n_groups: int, field_shape: tuple[int, ...]
    ) -> None:
        def concatenate_column(name: str) -> np.ndarray:
            parts = getattr(rows.zeros, name), getattr(rows.positives, name)
            return concatenate_chunks(*parts, rows.n_used_chunks)

        self.response, self.n_groups = response, n_groups
        self.n_units, self.n_times = field_shape
        self.field_size = self.n_units * self.n_times
        self.covariates = concatenate_column("covariates").astype(float)
        keys = concatenate_column("field_index").astype(np.int64) * n_groups
        pairs, self.pair = np.unique(keys + concatenate_column("group"), return_inverse=True)
        self.field_index, self.group = np.divmod(pairs, n_groups)

    def eliminate_groups(
        self, gradient: np.ndarray, curvature: np.ndarray, point: Values, sds: Values
    ) -> tuple[GroupConditional, ReducedQuadratic]:
        """`gradient` and `curvature` are by row, and `sds` are the effects' prior sds."""
        row_weight = self._clip_curvature(curvature)
        weighted = self.covariates * row_weight
        weight = np.bincount(self.pair, row_weight)
        cross = _sum_rows(self.pair, weighted, len(weight))
        pair_gradient = np.bincount(self.pair, gradient)

        def sum_by_group(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.group, values, self.n_groups)

        def sum_by_field_index(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.field_index, values, self.field_size)

        precision, group_gradient = sum_by_group(weight), sum_by_group(pair_gradient)
        coefficient_coupling = _sum_rows(self.group, cross, self.n_groups)
        response, field = self.response, point[self.response.field]
        group, field_index, kept_weight = self._select_pairs(weight, precision)
        information = (
            group_gradient
            + precision * point[response.group_totals]
            + np.bincount(group, kept_weight * field[field_index], self.n_groups)
            + point[self.response.coefficients] @ coefficient_coupling
        )
        conditional = GroupConditional(
            precision.astype(np.float32),
            information.astype(np.float32),
            coefficient_coupling.astype(np.float32),
            group.astype(np.int32),
            field_index.astype(np.int32),
            kept_weight.astype(np.float32),
        )

        sd, effect = float(sds[response.group_effects]), point[response.group_effects]
        conditional_sd = (precision + sd**-2) ** -0.5
        loading = weight * conditional_sd[self.group]
        on_field = sparse.csr_array(
            (loading, (self.group, self.field_index)), (self.n_groups, self.field_size)
        )
        on_coefficients = sparse.csr_array((coefficient_coupling * conditional_sd).T)
        factor = sparse.hstack([on_field, on_coefficients], "csr")
        field_weight = sum_by_field_index(weight)
        field_cross = _sum_rows(self.field_index, cross, self.field_size)
        direct = sparse.block_array(
            [
                [sparse.diags_array(field_weight), field_cross.T],
                [field_cross, weighted @ self.covariates.T],
            ],
            format="csr",
        )
        total = np.concatenate([sum_by_field_index(pair_gradient), self.covariates @ gradient])
        whitened_gradient = conditional_sd * (group_gradient - effect / sd**2)
        total -= factor.T @ whitened_gradient
        unit_blocks = sparse.diags_array(field_weight) - self._multiply_within_units(
            self.group, loading
        )
        shifts = None
        if response.parent_effects:
            # With its groups integrated out, a parent's row of `factor` is a weighted sum.
            parents, values = point[str(response.group_parents)], point[response.parent_effects]
            prior_precision, shrinkage = (
                float(sds[response.parent_effects]) ** -2,
                (conditional_sd / sd) ** 2,
            )
            parent_sd = (
                np.bincount(parents, shrinkage * precision, len(values)) + prior_precision
            ) ** -0.5
            weights = parent_sd[parents] * shrinkage / conditional_sd
            parent_factor = (
                sparse.csr_array(
                    (weights, (parents, np.arange(self.n_groups))), (len(values), self.n_groups)
                )
                @ factor
            )
            remaining = group_gradient - precision * conditional_sd * whitened_gradient
            parent_gradient = (
                np.bincount(parents, remaining, len(values)) - prior_precision * values
            )
            total -= parent_factor.T @ (parent_sd * parent_gradient)
            unit_blocks -= self._multiply_within_units(
                parents[self.group], weights[self.group] * loading
            )
            factor = sparse.vstack([factor, parent_factor], "csr")
            shifts = ShiftQuadratic(
                prior_precision * (1 - prior_precision * parent_sd**2),
                sparse.diags_array(prior_precision * parent_sd) @ parent_factor,
                prior_precision * (values + parent_sd**2 * parent_gradient),
            )
        return conditional, ReducedQuadratic(
            direct, factor, total, self._convert_to_blocks(unit_blocks), shifts
        )

    def _select_pairs(self, weight: np.ndarray, precision: np.ndarray) -> list[np.ndarray]:
        """Group, field index and weight of the pairs that the groups' conditional means depend on.

        Where groups span units, most pairs have negligible weight. Their weight is moved to their
        group's largest pair.
        """
        if self.response.groups_span_units:
            size = round_up_size(self.n_groups + len(weight) // 8, 1024)
        else:  # a multiple of `n_groups`, which similar data sets share
            size = self.n_groups * max(MIN_PAIRS_PER_GROUP, round(len(weight) / self.n_groups))
            size += -size % N_LANES
        largest = np.zeros(self.n_groups, int)
        ascending = np.argsort(weight)
        largest[self.group[ascending]] = ascending
        is_largest = largest[self.group] == np.arange(len(weight))
        influence = np.where(is_largest, np.inf, weight**2 / (precision[self.group] + 1))
        kept = np.sort(np.argsort(-influence)[:size])
        remainder = precision - np.bincount(self.group[kept], weight[kept], self.n_groups)
        weight = (weight + is_largest * remainder[self.group])[kept]
        kept = np.resize(kept, size)
        parts = self.group[kept], self.field_index[kept], pad_last_axis(weight, size, float)
        return [interleave_lanes(part) for part in parts]

    def _clip_curvature(self, curvature: np.ndarray) -> np.ndarray:
        """Zero inflation can make a row's curvature negative. Each pair keeps its net sum."""
        positive = np.maximum(curvature, 0).astype(float)
        net = np.maximum(np.bincount(self.pair, curvature), 0)
        return positive * (net / (np.bincount(self.pair, positive) + 1e-30))[self.pair]

    def _multiply_within_units(self, row: np.ndarray, loading: np.ndarray) -> sparse.csr_array:
        """The units' diagonal blocks of F'F, where each pair adds `loading` to `row` of F."""
        keys = self.field_index // self.n_times * self.n_groups + row
        unique, row = np.unique(keys, return_inverse=True)
        factor = sparse.csr_array(
            (loading, (row, self.field_index)), (len(unique), self.field_size)
        )
        return factor.T @ factor

    def _convert_to_blocks(self, block_diagonal: sparse.csr_array) -> np.ndarray:
        within = block_diagonal.tocoo()
        blocks = np.zeros((self.field_size, self.n_times))
        blocks[within.row, within.col % self.n_times] = within.data
        return blocks.reshape(self.n_units, self.n_times, self.n_times)


def _sum_rows(index: np.ndarray, rows: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount` of each row. There may be none."""
    return np.array([np.bincount(index, row, size) for row in rows]).reshape(len(rows), size)
