"""The cells and years on which abundance is estimated, and Gaussian processes over each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh
from scipy.spatial import KDTree

from birdint_models.errors import InputError
from birdint_models.geography.grid import MAX_UNITS
from birdint_models.model.covariates import CellCovariate

MAX_AUTOREGRESSION_CELLS = 4000
MAX_SURFACE_BASIS_SIZE, BASIS_SIZE_STEP = 128, 64
MAX_DENSE_LAPLACIAN_SIZE = 600  # above it, a sparse eigensolver is faster
SPECTRAL_EXPONENT = 1.5  # 1 is an intrinsic autoregression, and 2 a thin-plate spline


class Modes(NamedTuple):
    """The eigendecomposition of a covariance matrix, scaled to a mean variance of 1."""

    basis: np.ndarray  # orthonormal columns
    variance: np.ndarray  # of each column's coefficient


def compute_temporal_modes(n_years: int, order: int) -> Modes:
    """A random walk in the level (order 1) or slope (order 2), less its straight line.

    The line's two modes are first, and the others follow from the smoothest.
    """
    identity = np.eye(n_years)
    differences = np.diff(identity, order, axis=0)
    line = np.vander(np.arange(n_years) - (n_years - 1) / 2, 2)
    factor = (identity - line @ np.linalg.pinv(line)) @ np.linalg.pinv(differences)
    variance, basis = np.linalg.eigh(factor @ factor.T)
    variance = np.where(variance > 1e-9, variance, 0)
    indices = np.argsort(np.where(variance > 0, -variance, -np.inf), kind="stable")
    return Modes(basis[:, indices], variance[indices] / (variance.mean() or 1))


@dataclass(frozen=True)
class Lattice:
    cells: pd.DataFrame
    years: np.ndarray
    cell_size_m: int
    covariates: Mapping[str, CellCovariate] = field(default_factory=dict, kw_only=True)
    footprints: sparse.csr_array | None = field(default=None, kw_only=True)  # of routes, by cell
    route_offsets: sparse.csr_array | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if len(self.cells) > MAX_UNITS:
            raise InputError(
                f"The range has {len(self.cells):,} cells and a fit takes at most {MAX_UNITS:,}. "
                "Raise cell_size_m."
            )
        if self.cells["cell_id"].duplicated().any() or self.cells["bcr"].isna().any():
            raise InputError("cells: each cell_id must appear once, and have a bcr.")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), len(self.years)

    @property
    def bcrs(self) -> np.ndarray:
        return np.unique(self.cells["bcr"])

    @property
    def area_shares(self) -> np.ndarray:
        """The share of each cell that the range index counts."""
        return np.broadcast_to(self.cells.get("area_share", 1.0), len(self.cells)).astype(float)

    @property
    def areas_km2(self) -> np.ndarray:
        areas = self.cells.get("area_km2", (self.cell_size_m / 1000) ** 2)
        return np.broadcast_to(areas, len(self.cells)).astype(float)

    @property
    def covariate_scales(self) -> dict[str, tuple[tuple[str, ...], float]]:
        return {name: (each.on, each.sd) for name, each in self.covariates.items()}

    @property
    def is_grid(self) -> bool:
        """Whether every cell is a square of side `cell_size_m`."""
        return np.allclose(self.areas_km2, (self.cell_size_m / 1000) ** 2)

    @property
    def centred_years(self) -> np.ndarray:
        return self.years - self.years.mean()

    def locate_rows(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's index in the flattened cells-by-years array."""
        cell = pd.Index(self.cells["cell_id"]).get_indexer(rows["cell_id"])
        year = pd.Index(self.years).get_indexer(rows["year"])
        return cell * len(self.years) + year

    def compute_adjacency(self) -> sparse.csr_array:
        """From `neighbour_ids` or, without that column, as for a square grid of `cell_size_m`."""
        if "neighbour_ids" in self.cells:
            neighbour_ids = self.cells["neighbour_ids"].reset_index(drop=True).explode().dropna()
            indices = pd.Index(self.cells["cell_id"]).get_indexer(neighbour_ids.infer_objects())
            pairs = np.array([neighbour_ids.index, indices])[:, indices >= 0]
        else:
            tree = KDTree(self.cells[["x_m", "y_m"]].to_numpy(float))
            pairs = tree.query_pairs(1.5 * self.cell_size_m, output_type="ndarray").T
        shape = (len(self.cells),) * 2
        adjacent = sparse.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape)
        return adjacent + adjacent.T

    @cached_property
    def spatial_modes(self) -> Modes:
        """An intrinsic conditional autoregression on cells that share an edge or a corner."""
        if len(self.cells) > MAX_AUTOREGRESSION_CELLS:
            raise InputError(
                f"spatial = true takes at most {MAX_AUTOREGRESSION_CELLS:,} cells, and the "
                f'range has {len(self.cells):,}. Set spatial = "surface".'
            )
        laplacian = csgraph.laplacian(self.compute_adjacency().astype(float))
        eigenvalues, eigenvectors = np.linalg.eigh(laplacian.toarray())
        variance = np.divide(1, eigenvalues, np.zeros(len(eigenvalues)), where=eigenvalues > 1e-9)
        return Modes(eigenvectors, variance / (variance.mean() or 1))

    def compute_surface_basis(self, max_size: int) -> np.ndarray:
        """Cells by the smoothest eigenvectors of the Laplacian, scaled to a mean variance of 1."""
        # With every eigenvector, the data could not tell the surface from the cells' own variance.
        basis = self._smoothest_functions[:, : min(max_size, len(self.cells) // 2)]
        return np.ascontiguousarray(basis / np.sqrt(np.sum(basis**2) / len(basis) or 1))

    @property
    def has_footprints(self) -> bool:
        return self.footprints is not None

    def compute_footprint_shifts(
        self, select_values: Callable[[Lattice], np.ndarray]
    ) -> np.ndarray:
        """For each cell, its routes' mean of the values less its own."""
        values = select_values(self)
        return self.footprints @ values - values

    def compute_route_shifts(self, max_size: int) -> np.ndarray | None:
        """The surface basis at each route's start, less that at its cell's centre."""
        if self.route_offsets is None:
            return None
        return self.route_offsets @ self.compute_surface_basis(max_size)

    def list_crossed_cells(self, start_indices: np.ndarray) -> np.ndarray:
        """Of the routes that start in these cells."""
        return start_indices if self.footprints is None else self.footprints[start_indices].indices

    def select_cells(self, indices: np.ndarray, n_bcrs: int) -> Lattice:
        """`indices` may repeat, and `n_bcrs` may exceed the number of BCRs."""
        covariates = {n: c._replace(values=c.values[indices]) for n, c in self.covariates.items()}
        cells = self.cells.iloc[indices].assign(cell_id=np.arange(len(indices)))
        return _Sublattice(
            cells, self.years, self.cell_size_m, self, indices, n_bcrs, covariates=covariates
        )

    @cached_property
    def _smoothest_functions(self) -> np.ndarray:
        """Each connected set of cells has its own eigenvectors. Its constant one is omitted."""
        adjacent = self.compute_adjacency().astype(float)
        labels = pd.Series(csgraph.connected_components(adjacent)[1])
        modes = []
        for indices in labels.groupby(labels).indices.values():
            eigenvalues, eigenvectors = _find_lowest_modes(adjacent[indices][:, indices])
            modes += [
                (eigenvalues[n], indices, eigenvectors[:, n]) for n in range(1, len(eigenvalues))
            ]
        modes = sorted(modes, key=lambda mode: mode[0])[:MAX_SURFACE_BASIS_SIZE]
        basis = np.zeros((len(self.cells), len(modes)))
        for column, (eigenvalue, indices, eigenvector) in zip(basis.T, modes, strict=True):
            column[indices] = eigenvector * eigenvalue ** (-SPECTRAL_EXPONENT / 2)
        return basis


@dataclass(frozen=True)
class _Sublattice(Lattice):
    """Some cells of `parent`, with its BCRs and its surfaces, both padded."""

    parent: Lattice
    indices: np.ndarray
    n_bcrs: int

    @property
    def bcrs(self) -> np.ndarray:
        bcrs = self.parent.bcrs
        return np.append(bcrs, bcrs[-1] + 1 + np.arange(self.n_bcrs - len(bcrs)))

    def compute_surface_basis(self, max_size: int) -> np.ndarray:
        return _pad_basis(self.parent.compute_surface_basis(max_size)[self.indices], max_size)

    def compute_route_shifts(self, max_size: int) -> np.ndarray | None:
        shifts = self.parent.compute_route_shifts(max_size)
        return None if shifts is None else _pad_basis(shifts, max_size)

    @property
    def has_footprints(self) -> bool:
        return self.parent.has_footprints

    def compute_footprint_shifts(
        self, select_values: Callable[[Lattice], np.ndarray]
    ) -> np.ndarray:
        shifts = self.parent.compute_footprint_shifts(select_values)[self.indices]
        missing = np.subtract(select_values(self).shape, shifts.shape)  # a basis is padded
        return np.pad(shifts, [(0, size) for size in missing])


def _pad_basis(basis: np.ndarray, max_size: int) -> np.ndarray:
    return np.pad(basis, [(0, 0), (0, -basis.shape[1] % min(max_size, BASIS_SIZE_STEP))])


def _find_lowest_modes(adjacent: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The Laplacian's eigenvalues in ascending order, and its eigenvectors."""
    laplacian, size = csgraph.laplacian(adjacent), adjacent.shape[0]
    if size <= MAX_DENSE_LAPLACIAN_SIZE:
        return np.linalg.eigh(laplacian.toarray())
    eigenvalues, eigenvectors = eigsh(
        laplacian.tocsc(), MAX_SURFACE_BASIS_SIZE + 1, sigma=-1 / size, rng=0
    )
    indices = np.argsort(eigenvalues)
    return eigenvalues[indices], eigenvectors[:, indices]
