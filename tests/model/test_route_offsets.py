"""A route has the abundance surface's value at its start."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import RegularGridInterpolator

from birdint_models import ModelSettings, SurveyData
from birdint_models.geography.grid import unproject_points
from birdint_models.model.equations import assemble_model
from birdint_models.model.evaluation import NumpyFunction
from birdint_models.model.footprints import compute_route_offsets
from birdint_models.model.surveys import prepare

CELL_SIZE_M = 111_000
CENTRES = CELL_SIZE_M * np.indices((4, 4)).reshape(2, -1).T
CELLS = pd.DataFrame(CENTRES, columns=["x_m", "y_m"]).assign(cell_id=range(16), bcr=1)


def create_runs(starts_m, cell_id):
    longitude, latitude = unproject_points(*np.transpose(starts_m))
    routes = pd.DataFrame({"longitude": longitude, "latitude": latitude, "cell_id": cell_id})
    routes = routes.assign(route_id=-routes.index, observer_id=1, count=3, is_first_year=False)
    return routes.merge(pd.DataFrame({"year": [2010, 2011]}), "cross")


@pytest.mark.parametrize("route_effects", [True, False])
def test_log_rate_interpolates_the_surface(route_effects):
    random = np.random.default_rng(0)
    starts_m = random.uniform(0, 3 * CELL_SIZE_M, (30, 2))
    runs = create_runs(starts_m, np.round(starts_m / CELL_SIZE_M).astype(int) @ [4, 1])
    options = ModelSettings(route_effects=route_effects)
    lattice, surveys = prepare(SurveyData(CELLS, runs, (2010, 2011)), "bbs", options)
    built = assemble_model(lattice, surveys, options)
    model = built.model
    values = {v.name: np.zeros(v.shape) for v in built.structure.variables}
    values["alpha_surface"] = random.normal(size=values["alpha_surface"].shape)
    outputs = [built.log_rates["bbs"], model["alpha"]]
    log_rate, alpha = NumpyFunction(outputs, model.free_RVs)(values)
    surface = RegularGridInterpolator([CELL_SIZE_M * np.arange(4)] * 2, alpha.reshape(4, 4))
    assert (log_rate - surveys[0].offset)[::2] == pytest.approx(surface(starts_m), abs=1e-4)

    without = options.model_copy(update={"route_footprints": False})
    data = SurveyData(CELLS, runs, (2010, 2011))
    assert prepare(data, "bbs", without)[0].route_offsets is None
    strata = replace(data, cells=CELLS.assign(area_km2=5))
    assert prepare(strata, "bbs", options)[0].route_offsets is None


def test_surface_is_not_extrapolated():
    starts_m = CELL_SIZE_M * np.array([[-0.4, -0.4], [-0.4, 0.25], [2, 2]])
    offsets = compute_route_offsets(create_runs(starts_m, 0), CELLS, CELL_SIZE_M)
    expected = np.array([[0, 0], [0, 0.25], [0, 0]])  # the last starts far from its own cell
    assert offsets @ CENTRES / CELL_SIZE_M == pytest.approx(expected, abs=1e-6)
    assert offsets.sum(axis=1) == pytest.approx(0)
