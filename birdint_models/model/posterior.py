"""The stored form of a fit: an ArviZ-style tree of groups, in NetCDF."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from birdint_models.errors import InputError
from birdint_models.geography.grid import project_points
from birdint_models.io.files import write_atomically
from birdint_models.model.lattice import Lattice
from birdint_models.model.surveys import Survey
from birdint_models.model.unsurveyed import list_cells_with_data

FORMAT_VERSION = 1
LOG_GAMMA_RESOLUTION = np.float32(2**-9)  # the rounding error is far below any posterior sd
MAX_PACKED = 32_766  # -32,767 is NetCDF's default for a missing value
STATISTICS = ("share_of_zeros", "dispersion", "maximum")  # of the predictive checks
SAMPLE_STATS = ("diverging", "n_steps", "acceptance_rate")


def assemble_posterior(
    draws: dict[str, np.ndarray],
    stored: Mapping[str, tuple[str, ...]],
    observed: np.ndarray,
    lattice: Lattice,
    surveys: list[Survey],
    bcr_shares: pd.DataFrame | None,
    attributes: Mapping[str, object],
) -> xr.DataTree:
    n_chains, n_draws = draws["diverging"].shape
    sample_coordinates = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
    lattice_coordinates = {"cell": lattice.cells["cell_id"].to_numpy(), "year": lattice.years}
    variables = {name: (("chain", "draw", *dims), draws[name]) for name, dims in stored.items()}
    replicated = draws["replicated"][~np.isnan(draws["replicated"][:, :, 0, 0])]
    checks = {
        "observed": (("source", "statistic"), observed),
        "replicated": (("source", "statistic", "replicate"), np.moveaxis(replicated, 0, -1)),
    }
    sources = {"source": [survey.name for survey in surveys], "statistic": list(STATISTICS)}
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs={**attributes, "format_version": FORMAT_VERSION}),
            "posterior": xr.Dataset(
                variables, sample_coordinates | lattice_coordinates | {"bcr": lattice.bcrs}
            ),
            "sample_stats": xr.Dataset(
                {n: (tuple(sample_coordinates), draws[n]) for n in SAMPLE_STATS}, sample_coordinates
            ),
            "constant_data": xr.Dataset(_summarise_coverage(lattice, surveys), lattice_coordinates),
            "effort": _tabulate_effort(lattice, surveys),
            "bcr_shares": _convert_to_dataset(_complete_bcr_shares(lattice, bcr_shares)),
            **_tabulate_shapes_and_covariates(lattice),
            "predictive_checks": xr.Dataset(checks, sources),
        }
    )


def save_posterior(posterior: xr.DataTree, path: Path | str) -> None:
    packed = posterior.copy()
    packed["posterior"]["log_gamma"] = _pack_log_gamma(posterior["posterior"]["log_gamma"].variable)
    with write_atomically(Path(path)) as temporary_path:
        packed.to_netcdf(temporary_path, engine="h5netcdf")


def round_log_gamma(values: np.ndarray) -> np.ndarray:
    return np.rint(values / LOG_GAMMA_RESOLUTION) * LOG_GAMMA_RESOLUTION


def _pack_log_gamma(variable: xr.Variable) -> xr.Variable:
    """As 16-bit integers, which NetCDF readers unpack, unless that would change a value."""
    values = variable.values
    offset, packed = np.rint((values.min() + values.max()) / 2), np.empty(values.shape, np.int16)
    for index in np.ndindex(values.shape[:2]):  # by draw, so that no temporary array is large
        multiples = (values[index] - offset) / LOG_GAMMA_RESOLUTION
        if not np.array_equal(multiples, np.rint(multiples).clip(-MAX_PACKED, MAX_PACKED)):
            return xr.Variable(variable.dims, values)
        packed[index] = multiples
    packing = {"scale_factor": LOG_GAMMA_RESOLUTION, "add_offset": np.float32(offset)}
    return xr.Variable(variable.dims, packed, packing)


def open_posterior(path: Path | str) -> xr.DataTree:
    """Draws are read from the file as they are used."""
    posterior = xr.open_datatree(path, engine="h5netcdf")
    if posterior.attrs.get("format_version", np.inf) > FORMAT_VERSION:
        raise InputError(f"{path}: not a posterior of this or an earlier release of Birdint.")
    return posterior


def _tabulate_shapes_and_covariates(lattice: Lattice) -> dict[str, xr.Dataset]:
    groups = {}
    if lattice.covariates:
        means = {name: ("cell", c.values.mean(axis=1)) for name, c in lattice.covariates.items()}
        groups["covariates"] = xr.Dataset({f"mean_{name}": each for name, each in means.items()})
    if "stratum_wkt" in lattice.cells and lattice.cells["stratum_wkt"].notna().all():
        groups["strata"] = _convert_to_dataset(lattice.cells[["stratum_wkt"]].astype(object))
    return groups


def _complete_bcr_shares(lattice: Lattice, bcr_shares: pd.DataFrame | None) -> pd.DataFrame:
    if bcr_shares is None:
        bcr_shares = lattice.cells.assign(area_share=lattice.area_shares)
    return bcr_shares[["cell_id", "bcr", "area_share"]]


def _tabulate_effort(lattice: Lattice, surveys: list[Survey]) -> xr.Dataset:
    """One row per year and BBS route position. Other surveys are summed by cell."""
    tables = []
    for survey in surveys:
        cell, year = np.divmod(survey.cell_year, len(lattice.years))
        x_m, y_m = (
            (np.nan, np.nan) if survey.positions is None else project_points(*survey.positions.T)
        )
        key = {"cell_id": lattice.cells["cell_id"].to_numpy()[cell], "year": lattice.years[year]}
        key |= {"x_m": x_m, "y_m": y_m}
        rows = pd.DataFrame(key | {"n_surveys": 1, "n_detections": survey.count > 0})
        tables.append(rows.groupby(list(key), dropna=False, as_index=False).sum())
    return _convert_to_dataset(pd.concat(tables))


def _convert_to_dataset(table: pd.DataFrame) -> xr.Dataset:
    return xr.Dataset({name: ("row", values.to_numpy()) for name, values in table.items()})


def _summarise_coverage(
    lattice: Lattice, surveys: list[Survey]
) -> dict[str, tuple[str, np.ndarray]]:
    n_cells, n_years = lattice.shape
    rows = {
        survey.name: np.bincount(survey.cell_year, minlength=n_cells * n_years).reshape(-1, n_years)
        for survey in surveys
    }
    total, bbs = np.sum(list(rows.values()), axis=0), surveys[0]
    assert bbs.route is not None
    route_cells = np.unique(np.column_stack([bbs.route, bbs.cell_year // n_years]), axis=0)[:, 1]
    by_cell = {
        "n_routes": np.bincount(route_cells, minlength=n_cells),
        "n_checklists": rows.get("ebird", 0 * total).sum(axis=1),
        "has_data": np.isin(np.arange(n_cells), list_cells_with_data(lattice, surveys)),
        "bcr_of_cell": lattice.cells["bcr"].to_numpy(),
        "area_share": lattice.area_shares,
        "area_km2": lattice.areas_km2,
        "x_m": lattice.cells["x_m"].to_numpy(),
        "y_m": lattice.cells["y_m"].to_numpy(),
    }
    coverage = {name: ("cell", values) for name, values in by_cell.items()}
    return coverage | {"year_has_data": ("year", total.any(axis=0))}
