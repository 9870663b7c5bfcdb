"""Raw files of a simulated study, in which forest raises abundance and the trend is known."""

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely

from birdint_models.geography.grid import CRS, project_points, unproject_points
from tests.sources.bbs.factories import (
    BOBWHITE,
    ROBIN,
    ROUTES_HEADER,
    BbsRun,
    StudyHarness,
    create_release_files,
    encode_lines,
)

YEARS = range(2010, 2016)
WEST, BORDER, EAST, NORTH = 111_000, 333_000, 444_000, 555_000  # of the regions; state 1 is west
FOREST_EFFECT, TREND = 1.5, -0.05
STATES = geopandas.GeoDataFrame(
    {"province_state": ["Kansas", "Missouri"], "prov_state": ["KS", "MO"]},
    geometry=[shapely.box(WEST, 0, BORDER, NORTH), shapely.box(BORDER, 0, EAST, NORTH)],
    crs=CRS,
)


def compute_forest(x_m, y_m):
    """From 0 to 1, in patches about 70 km across."""
    return 0.5 + 0.5 * np.sin(x_m / 22_000) * np.cos(y_m / 22_000)


def write_raster(path, compute_bands, descriptions=(), west=-95.5, nodata=None):
    """In degrees, so that the units must be reprojected."""
    transform = rasterio.transform.from_origin(west, 45.5, 0.02, 0.02)
    longitude, latitude = np.meshgrid(
        west + 0.02 * np.arange(0.5, 300), 45.5 - 0.02 * np.arange(0.5, 300)
    )
    bands = np.array(compute_bands(*project_points(longitude, latitude)), np.float32, ndmin=3)
    profile = dict(width=300, height=300, count=len(bands), dtype="float32", nodata=nodata)
    with rasterio.open(path, "w", crs=4326, transform=transform, **profile) as raster:
        raster.write(bands)
        for band, text in enumerate(descriptions, 1):
            raster.set_band_description(band, text)


def draw_sites(count, random):
    x_m, y_m = random.uniform([WEST + 6000, 6000], [EAST - 6000, NORTH - 6000], (count, 2)).T
    longitude, latitude = unproject_points(x_m, y_m)
    return pd.DataFrame({"x_m": x_m, "y_m": y_m, "latitude": latitude, "longitude": longitude})


def create_study(directory, study=(), data=(), **sections):
    """Also writes points.csv, whose counts last 5 minutes until 2012 and then 10."""
    random = np.random.default_rng(1)
    routes = draw_sites(150, random).assign(state=lambda rows: 1 + (rows["x_m"] > BORDER))
    runs = []
    for route in routes.itertuples():
        angles, distances_m = random.uniform(0, [2 * np.pi, 28_000], (500, 2)).T
        stops = route.x_m + distances_m * np.cos(angles), route.y_m + distances_m * np.sin(angles)
        level = 1.5 + FOREST_EFFECT * compute_forest(*stops).mean() + random.normal(0, 0.15)
        for year in YEARS:
            count = random.poisson(np.exp(level + TREND * (year - 2012))) * (random.random() > 0.1)
            birds = {ROBIN: 9} | ({BOBWHITE: count} if count else {})
            runs.append(BbsRun(route.state, route.Index + 1, year, birds, route.Index + 1))
    lines = [
        f"840,{r.state},{r.Index + 1},R,1,{r.latitude},{r.longitude},1,1"
        for r in routes.itertuples()
    ]
    files = create_release_files(runs) | {"Routes.csv": encode_lines(ROUTES_HEADER, lines)}

    visits = draw_sites(120, random).reset_index(names="site")
    visits = visits.merge(pd.DataFrame({"year": YEARS}), how="cross")
    minutes = np.where(visits["year"] > 2012, 10, 5)
    log_rate = FOREST_EFFECT * compute_forest(visits["x_m"], visits["y_m"]) + TREND * (
        visits["year"] - 2012
    )
    counts = random.poisson(minutes * np.exp(log_rate - 2.5))
    visits = visits.assign(minutes=minutes, species="Northern Bobwhite", count=counts)
    visits.drop(columns=["x_m", "y_m"]).to_csv(directory / "points.csv", index=False)

    STATES.to_file(directory / "states.gpkg")
    write_raster(directory / "forest.tif", compute_forest)
    harness = StudyHarness(
        directory, files, data={"states": "states.gpkg", **dict(data)}, **sections
    )
    values = harness.settings.model_dump()
    values["study"] |= {"years": (YEARS[0], YEARS[-1]), **dict(study)}
    harness.settings = type(harness.settings).model_validate(values, context=directory)
    harness.routes = routes
    return harness
