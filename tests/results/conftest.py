"""Synthetic posteriors, and a simulated study that is published with them instead of real fits."""

import dataclasses
import functools
import json
from types import SimpleNamespace

import duckdb
import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

from birdint_models.engine.materialize import materialize_step
from birdint_models.geography.grid import CRS, compute_cell_centres, compute_cell_ids
from birdint_models.pipeline import ACROSS_SPECIES_STEPS, ANALYSIS_STEPS, FITS
from birdint_models.publishing.publish import publish_snapshot
from birdint_models.publishing.snapshot import create_study_partition, list_species_partitions
from birdint_models.ranges.steps import RANGE_CELLS
from birdint_models.settings import load_settings
from birdint_models.simulation.design import BOBWHITE, GOOSE, WOODCOCK, Design
from birdint_models.simulation.downloads import simulate_downloads

CELL_SIZE_M = 111_000
SPECIAL_CHARACTER_NAME = '=1+1 </script><img src=x onerror="document.title=1"> $\\frac$ d\'Été'
STATUSES = {
    BOBWHITE.name: {"bbs": "converged", "joint": "converged"},
    GOOSE.name: {"bbs": "converged", "joint": "not converged"},
    WOODCOCK.name: {"bbs": "too few data", "joint": "failed"},
}


def build_cell_row(cell_count=6):
    cell_id = compute_cell_ids(
        (np.arange(cell_count) + 0.5) * CELL_SIZE_M,
        np.full(cell_count, CELL_SIZE_M / 2),
        CELL_SIZE_M,
    )
    return pd.DataFrame({"cell_id": cell_id, "bcr": 22 + np.arange(cell_count) // 3})


def make_posterior(
    cells=None, years=(2016, 2021), model="bbs", converged=True, trend=-0.03, noise=0.1, draws=100
):
    """The last cell and the year 2020 have no data."""
    cells = build_cell_row() if cells is None else cells
    rng, year = np.random.default_rng(len(model)), np.arange(years[0], years[1] + 1)
    shape, cell_dims = (2, draws, len(cells)), ("chain", "draw", "cell")
    x_m, y_m = compute_cell_centres(cells["cell_id"], CELL_SIZE_M)
    cell_sd = noise * np.random.default_rng(len(model) + 1).uniform(0.5, 1.5, len(cells))
    alpha = 7 + np.sin(x_m / 3e5) + np.cos(y_m / 2e5) + cell_sd * rng.normal(size=shape)
    beta = trend + cell_sd / 10 * rng.normal(size=shape)
    log_gamma = alpha[..., None] + beta[..., None] * (year - year.mean())
    log_gamma += noise * rng.normal(size=log_gamma.shape)
    groups = {
        "posterior": xr.Dataset(
            {
                "alpha": (cell_dims, alpha),
                "beta": (cell_dims, beta),
                "log_gamma": ((*cell_dims, "year"), log_gamma.astype(np.float32)),
                "mu_beta": (cell_dims[:2], beta.mean(axis=2)),
                "ebird_intercept" if model == "joint" else "mu_alpha": (
                    cell_dims[:2],
                    alpha[..., 0],
                ),
            },
            {"cell": cells["cell_id"].to_numpy(), "year": year},
        ),
        "constant_data": xr.Dataset(
            {
                "has_data": ("cell", np.arange(len(cells)) < len(cells) - 1),
                "bcr_of_cell": ("cell", cells["bcr"].to_numpy()),
                "n_checklists": ("cell", (np.arange(len(cells)) % 2) * (model == "joint")),
                "x_m": ("cell", x_m),
                "y_m": ("cell", y_m),
                "year_has_data": ("year", year != 2020),
            },
            {"cell": cells["cell_id"].to_numpy(), "year": year},
        ),
        "predictive_checks": xr.Dataset(
            {
                "observed": (("source", "statistic"), [[0.9, 2.0]]),
                "replicated": (
                    ("source", "statistic", "replicate"),
                    [[[0.1, 0.2, 0.3, 0.4], [1.0, 2.0, 2.0, 3.0]]],
                ),
            },
            {"source": ["bbs"], "statistic": ["share_of_zeros", "maximum"]},
        ),
    }
    posterior = xr.DataTree.from_dict(groups)
    posterior.attrs = {"model": model, "converged": int(converged), "cell_size_m": CELL_SIZE_M}
    posterior.attrs["format_version"] = 1
    return posterior


def stub_fit_step(step, model, status):
    @functools.wraps(step.build)  # preserves the step's code version
    def build_fit(build):
        if status.endswith("converged"):
            cells, years = build.read_table(RANGE_CELLS), build.partition.settings.study.years
            if (build.partition.species.name, model) == (GOOSE.name, "bbs"):
                years = years[0] + 1, years[1]  # as when only another survey has the first year
            trend, noise = (-0.03, 0.1) if model == "bbs" else (0.02, 0.08)
            posterior = make_posterior(cells, years, model, status == "converged", trend, noise)
            posterior["constant_data"]["has_data"][0] = model == "joint"
            posterior.to_netcdf(build.partition.get_path(step, ".nc"), engine="h5netcdf")
        row = dict.fromkeys(column.name for column in step.columns) | {
            "species": build.partition.species.name,
            "model": model,
            "status": status,
            "message": None if status == "converged" else f"Made up as <{status}>.",
            "converged": status == "converged",
            "fit_id": build.fingerprint,
        }
        if status.endswith("converged"):
            row |= {"max_r_hat": 1.005, "min_ess_bulk": 500, "divergences": 0, "draws": 200}
        build.write_frame(pd.DataFrame([row | {"seconds": 1}]))

    return dataclasses.replace(step, build=build_fit)


def build_and_publish(settings):
    for partition in list_species_partitions(settings):
        statuses = STATUSES[partition.species.name]
        fits = {fit.name: stub_fit_step(fit, model, statuses[model]) for model, fit in FITS.items()}
        for step in ANALYSIS_STEPS:
            materialize_step(fits.get(step.name, step), partition)
    for step in ACROSS_SPECIES_STEPS:
        materialize_step(step, create_study_partition(settings))
    publish_snapshot(settings)


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("it's a [study]")
    design = Design(
        species=(BOBWHITE, GOOSE, WOODCOCK),
        years=(2016, 2021),
        cells=24,
        routes=60,
        checklists=2000,
        observers=128,
    )
    config_path = simulate_downloads(directory, design)
    bcrs = geopandas.read_file(directory / "raw/bcr.gpkg").to_crs(CRS)
    west, south, east, north = bcrs.buffer(CELL_SIZE_M).total_bounds
    middle = (west + east) / 2 + CELL_SIZE_M / 4
    halves = [shapely.box(west, south, middle, north), shapely.box(middle, south, east, north)]
    states = geopandas.GeoDataFrame(
        {"name": [SPECIAL_CHARACTER_NAME, "East"]}, geometry=halves, crs=CRS
    )
    states.to_file(directory / "states.gpkg")
    with config_path.open("a") as file:
        file.write("\n[trends]\nperiods = [[2019, 2021]]\n")
        file.write('regions.state = { file = "states.gpkg", column = "name" }\n')
        file.write(f"[groups]\nall = {json.dumps(list(STATUSES))}\n")
    settings = load_settings(config_path)
    build_and_publish(settings)

    def execute_query(statement, *values):
        with duckdb.connect(settings.output.dir / "birdint.duckdb", read_only=True) as connection:
            return connection.execute(statement, values).df()

    return SimpleNamespace(
        settings=settings,
        output=settings.output.dir,
        query=execute_query,
        special_character_name=SPECIAL_CHARACTER_NAME,
    )


@pytest.fixture
def posterior_factory():
    return make_posterior
