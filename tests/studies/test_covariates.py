"""Covariates are summarised over each unit, from rasters and tables."""

import numpy as np
import pandas as pd
import pytest

from birdint_models.errors import InputError
from birdint_models.geography.grid import unproject_points
from birdint_models.preflight import check_inputs
from birdint_models.ranges.covariates import UNIT_COVARIATES
from birdint_models.ranges.spatial_units import GRID_CELLS
from tests.studies.factories import YEARS, create_study, write_raster


def summarise_covariate(directory, **options):
    study = create_study(directory, covariates={"value": options})
    check_inputs(study.settings)
    return study.table(UNIT_COVARIATES).merge(study.table(GRID_CELLS))


def test_mean_of_a_plane_is_its_value_at_the_centre(tmp_path):
    write_raster(tmp_path / "a.tif", lambda x_m, y_m: x_m / 1000)
    table = summarise_covariate(tmp_path, file="a.tif")
    assert table["year"].isna().all()
    assert table["value"].to_numpy() == pytest.approx(table["x_m"] / 1000, abs=0.1)


@pytest.mark.parametrize(
    ("descriptions", "options", "quarters"),
    [
        (["y2011", "y2012", "y2014"], {"nearest_year": True}, [1, 1, 2, 2, 3, 3]),
        ([], {"first_year": 2012, "nearest_year": True}, [1, 1, 1, 2, 3, 3]),
    ],
)
def test_classes_become_shares_by_year(tmp_path, descriptions, options, quarters):
    """In band n, classes 4 and 5 fill the western n quarters of each cell."""

    def compute_bands(x_m, y_m):
        return [np.where(x_m % 111_000 < 27_750 * n, 4 + (y_m % 2 > 1), 9) for n in (1, 2, 3)]

    write_raster(tmp_path / "a.tif", compute_bands, descriptions)
    table = summarise_covariate(tmp_path, file="a.tif", classes=[4, 5], **options)
    expected = table["year"].map(dict(zip(YEARS, np.array(quarters) / 4, strict=True)))
    assert table["value"].to_numpy() == pytest.approx(expected.to_numpy(float), abs=0.01)


def test_points_are_averaged_in_each_unit(tmp_path):
    x_m, y_m = np.meshgrid(np.arange(120_000, 444_000, 37_000), np.arange(9_000, 555_000, 37_000))
    longitude, latitude = unproject_points(x_m.ravel(), y_m.ravel())
    points = pd.DataFrame({"Lat": latitude, "Lon": longitude, "VALUE": y_m.ravel()})
    points.to_csv(tmp_path / "a.csv", sep=";", index=False)
    table = summarise_covariate(tmp_path, file="a.csv")
    assert table["value"].to_numpy() == pytest.approx(table["y_m"] - 9500)


@pytest.mark.parametrize(
    ("compute_bands", "options", "expected_message"),
    [
        (lambda x, y: np.where(y > 470_000, -1, x), {}, r"does not cover 3 of 15 units \(cell 5"),
        (lambda x, y: [x, y], {}, "2 bands are not named by distinct years"),
        (lambda x, y: [x, y], {"first_year": 2010}, "there are no values for 2012, 2013"),
        (lambda x, y: [x, y], {"band": 3}, "band is 3"),
        (lambda x, y: x, {"classes": [7]}, "is 0 in every unit"),
    ],
)
def test_bad_rasters_are_refused(tmp_path, compute_bands, options, expected_message):
    write_raster(tmp_path / "a.tif", compute_bands, nodata=-1)
    with pytest.raises(InputError, match=f"a.tif: .*{expected_message}"):
        summarise_covariate(tmp_path, file="a.tif", **options)
