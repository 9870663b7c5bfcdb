"""The invertible transform from the sampler's coordinates to the model's variables.

Each block is its conditional mean plus its conditional sd times a coordinate, under a Gaussian
approximation of the likelihood and at the current prior variances. The Jacobian is exact, so a poor
approximation costs speed and never correctness. An information vector is a precision times a mean.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from birdint_models.sampling.graph import Graph
from birdint_models.sampling.hyperparameter_coordinates import convert_from_coordinates
from birdint_models.sampling.kernels import (
    gather_values,
    multiply_blocks,
    multiply_matrix_vector,
    multiply_vector_matrix,
    scatter_add,
    sum_in_double,
)
from birdint_models.sampling.skew import apply_skew, compute_skew_slope, remove_skew
from birdint_models.sampling.structure import Block, Response, Structure, Values, Variable

LINEAR_RANGE = 8  # in multiples of `HyperparameterTransform.scale`


class HyperparameterTransform(NamedTuple):
    """Each hyperparameter, or its odds, is `scale * link(centre + covariance_factor @ position)`.

    The link is sinh of softplus. It is linear near zero, where a log would leave a long left tail.
    """

    scale: Any
    centre: Any
    covariance_factor: Any
    shear: Any  # slope of each latent coordinate's mean on each hyperparameter
    stretch: Any  # slope of its log sd, since a dispersion changes the precision of the data


def invert_link(log_value: np.ndarray, scale: np.ndarray) -> np.ndarray:
    softplus = LINEAR_RANGE * np.arcsinh(np.exp(log_value) / scale / LINEAR_RANGE)
    return softplus + np.log(-np.expm1(-softplus))


class GlobalConditional(NamedTuple):
    """The likelihood of the global effects, with every lower block integrated out."""

    precision: Any
    information_vector: Any


class DiagonalModes(NamedTuple):
    """The unit-time modes that are conditioned one at a time. Arrays are (mode, unit)."""

    precision: Any
    information_vector: Any
    global_loadings: Any  # global effect by mode; times `precision`, the cross-precision
    level_couplings: Any


class LevelConditional(NamedTuple):
    """Independent diagonal blocks, each in the basis that diagonalises its prior and likelihood.

    Arrays are (index within block, block), so that the long axis is the contiguous one.
    """

    eigenvectors: Any  # orthonormal, in the prior's basis
    precision: Any  # of the likelihood, over that of the prior at `reference_sd`
    reference_sd: Any
    variance_shares: Any  # of each prior mode in each eigenvector; None if the prior is isotropic
    information_vector: Any
    global_coupling: Any  # cross-precision with the global effects
    level_couplings: Any  # with each higher level: diagonal, or dense over the units
    # For basis coefficients: the reference sd of the level that they are added to, and that level's
    # share of the likelihood's variance along each eigenvector.
    level_reference_sd: Any = None
    level_shares: Any = None
    diagonal_modes: DiagonalModes | None = None


class GroupConditional(NamedTuple):
    """The likelihood of one response's group totals, given all other effects."""

    precision: Any
    information_vector: Any
    coefficient_coupling: Any
    # The cross-precision with the field, as a sparse matrix in coordinate format.
    pair_group: Any
    pair_field_index: Any
    pair_weight: Any


class Reparameterization(NamedTuple):
    hyperparameters: HyperparameterTransform
    global_effects: GlobalConditional
    levels: dict[str, LevelConditional]  # by variable
    groups: dict[str, GroupConditional]  # by response


class InversionTarget(NamedTuple):
    """Values to solve for. A flag selects inversion, since a second function would compile too."""

    is_active: Any
    hyperparameter_position: Any
    effects: Values


def list_coordinate_blocks(
    structure: Structure, reparameterization: Reparameterization
) -> list[tuple[Block, int]]:
    """The kind and size of each run of a position's coordinates, in order."""
    hyper, global_effects, levels, _ = reparameterization
    blocks = [
        (Block.HYPERPARAMETER, len(hyper.centre)),
        (Block.GLOBAL, global_effects.information_vector.size),
    ]
    for variable in (*structure.list_variables(Block.UNIT_BASIS), *structure.levels):
        parts = levels[variable.name], levels[variable.name].diagonal_modes
        blocks += [(variable.block, part.information_vector.size) for part in parts if part]
    return blocks + [(v.block, v.shape[0]) for v in structure.list_variables(Block.GROUP)]


def transform_position(
    graph: Graph,
    data: Values,
    reparameterization: Reparameterization,
    position: Array,
    target: InversionTarget | None = None,
) -> tuple[Values, Array, Array]:
    """Return the model's variables, the log Jacobian, and the position.

    With an active `target`, the position is instead the one that maps to its variables.
    """
    hyper, global_effects, levels, groups = reparameterization
    structure = graph.structure
    standard, latent = jnp.split(position, [len(graph.hyperparameters)])
    if target is not None:
        standard = jnp.where(target.is_active, target.hyperparameter_position, standard)
    coordinate = hyper.centre + hyper.covariance_factor @ standard
    softplus = jax.nn.softplus(coordinate)
    log_values = jnp.log(LINEAR_RANGE * hyper.scale * jnp.sinh(softplus / LINEAR_RANGE))
    unconstrained, hyper_log_jacobian = convert_from_coordinates(log_values, structure)
    values = data | dict(zip(graph.hyperparameters, unconstrained, strict=True))
    sds = graph.compute_prior_sds(values)

    deviation = (softplus - jax.nn.softplus(hyper.centre)).astype(np.float32)
    shift = multiply_vector_matrix(deviation, hyper.shear)
    log_scale = multiply_vector_matrix(deviation, hyper.stretch)
    scale = jnp.exp(log_scale)
    sizes = [size for _, size in list_coordinate_blocks(structure, reparameterization)][1:]
    blocks = _BlockTransform(jnp.split(scale * latent + shift, np.cumsum(sizes)[:-1]), target)
    blocks.log_jacobian += sum_in_double(log_scale) + hyper_log_jacobian
    blocks.log_jacobian += jnp.sum(
        coordinate - softplus - jnp.log(jnp.tanh(softplus / LINEAR_RANGE))
    )
    global_variables = structure.list_variables(Block.GLOBAL)
    global_values = blocks.transform_globals(global_variables, global_effects, sds, values)
    # Unit levels depend on basis coefficients as on global effects. The time level, whose coupling
    # would be far larger, depends on them through the unit levels that they are added to.
    upper, offsets = global_values, {}
    for variable in structure.list_variables(Block.UNIT_BASIS):
        conditional = levels[variable.name]
        growth = ((sds[str(variable.level)] / conditional.level_reference_sd) ** 2).astype(
            np.float32
        )
        weights = 1 / (1 + (growth - 1) * conditional.level_shares)
        value = blocks.transform_level(
            variable, conditional, sds[variable.name], upper, [], None, weights
        )
        upper, values[variable.name] = jnp.append(upper, value), value.astype(np.float64)
        offsets[variable.level] = multiply_matrix_vector(data[str(variable.basis)], value)
    higher: dict[str, Array] = {}
    *unit_levels, time_level = structure.levels
    for level in unit_levels:
        basis = data[level.basis] if level.basis else None
        value = blocks.transform_level(
            level, levels[level.name], sds[level.name], upper, list(higher.values()), basis
        )
        higher[level.name] = value if basis is None else multiply_matrix_vector(basis, value)
        values[level.name] = value.astype(np.float64)
    totals = [value + offsets[name] if name in offsets else value for name, value in higher.items()]
    values[time_level.name] = blocks.transform_time_level(
        time_level, levels[time_level.name], sds[time_level.name], global_values, totals
    ).T.astype(np.float64)

    zeros = {
        effect.name: jnp.zeros(effect.shape) for effect in structure.list_variables(Block.GROUP)
    }
    predictors = graph.compute_variables(values | zeros)
    for response in structure.responses:
        effects = blocks.transform_groups(response, groups[response.name], sds, data | predictors)
        values |= {name: value.astype(np.float64) for name, value in effects.items()}
    latent = jnp.concatenate([z.ravel().astype(np.float32) for z in blocks.consumed])
    latent = (latent - shift) / scale
    return values, blocks.log_jacobian, jnp.concatenate([standard.astype(np.float32), latent])


class _BlockTransform:
    """Transforms the blocks from the top down or, given an active target, inverts them."""

    def __init__(self, coordinates: list[Array], target: InversionTarget | None) -> None:
        self.coordinates = coordinates
        self.target = target
        self.consumed: list[Array] = []
        self.log_jacobian = jnp.zeros(())

    def transform_globals(
        self, effects: list[Variable], conditional: GlobalConditional, sds: Values, values: Values
    ) -> Array:
        """Adds each effect to `values`, and returns them as one vector."""
        sizes = [int(np.prod(effect.shape)) for effect in effects]
        sd = jnp.concatenate([jnp.broadcast_to(sds[e.name], e.shape).ravel() for e in effects])
        mean = np.repeat([(e.prior_approximation or (0.0,))[0] for e in effects], sizes)
        precision = conditional.precision + jnp.diag(sd**-2)
        lower = jnp.linalg.cholesky(precision, symmetrize_input=False)
        information = conditional.information_vector + (mean * sd**-2 if mean.any() else 0)
        shift = solve_triangular(lower, information, lower=True)
        z = self._get_next_coordinates(sd.shape)
        if self.target is not None:
            required = jnp.concatenate([self.target.effects[e.name].ravel() for e in effects])
            z = jnp.where(self.target.is_active, lower.T @ required - shift, z)
        self.consumed.append(z)
        self.log_jacobian -= jnp.log(jnp.diag(lower)).sum()
        flat = solve_triangular(lower, z + shift, lower=True, trans=1)
        for effect, part in zip(effects, jnp.split(flat, np.cumsum(sizes)[:-1]), strict=True):
            values[effect.name] = part.reshape(effect.shape)
        return flat.astype(np.float32)

    def transform_time_level(
        self,
        level: Variable,
        conditional: LevelConditional,
        sd: Array,
        global_values: Array,
        higher: list[Array],
    ) -> Array:
        """By mode and unit."""
        if (modes := conditional.diagonal_modes) is None:
            return self.transform_level(level, conditional, sd, global_values, higher, None)
        size = len(conditional.precision)
        coupled = self.transform_level(level, conditional, sd[:size], global_values, higher, None)
        explained = multiply_vector_matrix(global_values, modes.global_loadings)[:, None]
        information = modes.information_vector - explained * modes.precision
        for coupling, value in zip(modes.level_couplings, higher, strict=True):
            information -= coupling * value
        precision = modes.precision + (sd[size:, None] ** -2).astype(np.float32)
        required = None if self.target is None else self.target.effects[level.name].T[size:]
        return jnp.vstack([coupled, self._transform_independent(precision, information, required)])

    def transform_level(
        self,
        level: Variable,
        conditional: LevelConditional,
        sd: Array,
        global_values: Array,
        higher: list[Array],
        basis: Any,
        weights: Any = 1,
    ) -> Array:
        """`weights` scale the likelihood along each eigenvector."""
        information, eigenvectors = conditional.information_vector, conditional.eigenvectors
        explained = multiply_vector_matrix(global_values, conditional.global_coupling)
        information -= explained.reshape(information.shape)
        for coupling, value in zip(conditional.level_couplings, higher, strict=True):
            is_diagonal = coupling.shape == information.shape
            information -= (
                coupling * value if is_diagonal else multiply_vector_matrix(value, coupling)
            )
        information = information.reshape(conditional.precision.shape)
        variance_ratio = ((sd / conditional.reference_sd) ** 2).astype(np.float32)
        if basis is not None:
            information = multiply_vector_matrix(information[:, 0], basis)[:, None]
        if conditional.variance_shares is not None:
            variance_ratio = multiply_vector_matrix(variance_ratio, conditional.variance_shares)
            variance_ratio = variance_ratio.reshape(information.shape)
        # Scaling before rotating stays exact as `sd` tends to 0, which is where funnels form.
        scale = sd.astype(np.float32).reshape(-1, 1)
        self.log_jacobian += jnp.log(sd).mean() * information.size
        required = None
        if self.target is not None:
            effect = jnp.atleast_2d(self.target.effects[level.name].T)[: len(information)]
            whitened = effect.reshape(information.shape) / scale
            required = multiply_blocks(eigenvectors, whitened, True)
        information = weights * multiply_blocks(eigenvectors, scale * information, True)
        precision = 1 + weights * conditional.precision * variance_ratio
        rotated = self._transform_independent(precision, information, required)
        value = scale * multiply_blocks(eigenvectors, rotated, False)
        return value if level.block is Block.UNIT_TIME else value.ravel()

    def transform_groups(
        self, response: Response, conditional: GroupConditional, sds: Values, predictors: Values
    ) -> Values:
        field = predictors[response.field].astype(np.float32)
        coefficients = predictors[response.coefficients].astype(np.float32)
        by_pair = conditional.pair_weight * gather_values(field, conditional.pair_field_index)
        information = (
            conditional.information_vector
            - conditional.precision * predictors[response.group_totals].astype(np.float32)
            - multiply_vector_matrix(coefficients, conditional.coefficient_coupling)
            - jax.ops.segment_sum(
                by_pair,
                conditional.pair_group,
                len(conditional.precision),
                mode="promise_in_bounds",
            )
        )
        name, prior_precision = response.group_effects, sds[response.group_effects] ** -2
        precision = conditional.precision + prior_precision.astype(np.float32)
        if not response.parent_effects:
            sd = jax.lax.rsqrt(precision)
            mean, slope = sd**2 * information, compute_skew_slope(conditional.precision, sd)
            z = self._get_next_coordinates(sd.shape)
            if self.target is not None:
                required_z = remove_skew((self.target.effects[name] - mean) / sd, slope)
                z = jnp.where(self.target.is_active, required_z.astype(np.float32), z)
            self.consumed.append(z)
            z, derivative = apply_skew(z, slope)
            self.log_jacobian += sum_in_double(jnp.log(sd * derivative))
            return {name: mean + sd * z}

        parents, n_parents = (
            predictors[str(response.group_parents)],
            len(predictors[response.parent_effects]),
        )

        def sum_by_parent(values: Array) -> Array:
            return scatter_add(jnp.zeros(n_parents, np.float32), parents, values)

        shrinkage = prior_precision.astype(np.float32) / precision  # integrates the groups out
        from_likelihood = sum_by_parent(shrinkage * conditional.precision)
        parent_precision = from_likelihood + (sds[response.parent_effects] ** -2).astype(np.float32)
        parent_sd, sd = jax.lax.rsqrt(parent_precision), jax.lax.rsqrt(precision)
        parent_mean = parent_sd**2 * sum_by_parent(shrinkage * information)
        slope = compute_skew_slope(from_likelihood, parent_sd)
        group_slope = compute_skew_slope(conditional.precision, sd)
        # A rotation makes the groups' totals independent of the parent's coordinate. Otherwise the
        # likelihood would resist every exchange of variance between parents and groups.
        total_variance = sum_by_parent(sd**2)
        has_groups = total_variance > 0
        norm = jnp.sqrt(jnp.where(has_groups, total_variance, 1))
        tangent = has_groups * parent_sd * norm * prior_precision.astype(np.float32)
        cosine = jax.lax.rsqrt(1 + tangent**2)

        def rotate(by_parent: Array, by_group: Array, sine: Array) -> tuple[Array, Array]:
            along = sum_by_parent(sd * by_group) / norm
            change = ((cosine - 1) * along - sine * by_parent) / norm
            return sine * along + cosine * by_parent, by_group + sd * gather_values(change, parents)

        def compute_group_mean(parent_values: Array) -> Array:
            explained = conditional.precision * gather_values(parent_values, parents)
            return sd**2 * (information - explained)

        coordinates = self.coordinates[len(self.consumed) :][:2]
        if self.target is not None:
            required_parents, required = (
                self.target.effects[each].astype(np.float32)
                for each in (response.parent_effects, name)
            )
            solved = rotate(
                remove_skew((required_parents - parent_mean) / parent_sd, slope),
                remove_skew((required - compute_group_mean(required_parents)) / sd, group_slope),
                -tangent * cosine,
            )
            pairs = zip(solved, coordinates, strict=True)
            coordinates = [jnp.where(self.target.is_active, new, old) for new, old in pairs]
        self.consumed += coordinates
        parent_z, z = rotate(coordinates[0], coordinates[1], tangent * cosine)
        parent_z, derivative = apply_skew(parent_z, slope)
        z, group_derivative = apply_skew(z, group_slope)
        for each in (parent_sd * derivative, sd * group_derivative):
            self.log_jacobian += sum_in_double(jnp.log(each))
        parent_values = parent_mean + parent_sd * parent_z
        return {
            response.parent_effects: parent_values,
            name: compute_group_mean(parent_values) + sd * z,
        }

    def _transform_independent(
        self, precision: Array, information: Array, required: Array | None
    ) -> Array:
        sd = jax.lax.rsqrt(precision)
        z = self._get_next_coordinates(information.shape)
        if self.target is not None and required is not None:
            z = jnp.where(self.target.is_active, required / sd - sd * information, z)
        self.consumed.append(z)
        self.log_jacobian -= sum_in_double(jnp.log(precision)) / 2
        return (sd * (z + sd * information)).astype(np.float32)

    def _get_next_coordinates(self, shape: tuple[int, ...]) -> Array:
        return self.coordinates[len(self.consumed)].reshape(shape)
