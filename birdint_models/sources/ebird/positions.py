"""Derives a checklist's grid cell, hexagon and time zone from its position."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import tzfpy
from numpy.typing import NDArray

from birdint_models.geography.grid import project_points
from birdint_models.geography.study_units import UnitLocator

HEX_SPACING_M = 5000.0
_HEX_STRIDE = 100_000  # exceeds the number of hexagon rows in the projection


def compute_hex_ids(x_m: NDArray[np.float64], y_m: NDArray[np.float64]) -> NDArray[np.int64]:
    """Identify the nearest centre of a lattice whose odd rows are shifted by half a spacing."""
    row_height = HEX_SPACING_M * np.sqrt(3) / 2
    rows = np.floor(y_m / row_height) + np.array([[0], [1]])  # the row below and the row above
    shifts = rows % 2 / 2
    columns = np.round(x_m / HEX_SPACING_M - shifts)
    distances = np.hypot(x_m - (columns + shifts) * HEX_SPACING_M, y_m - rows * row_height)
    ids = (columns + _HEX_STRIDE // 2) * _HEX_STRIDE + rows + _HEX_STRIDE // 2
    return np.where(distances[0] <= distances[1], ids[0], ids[1]).astype(np.int64)


def annotate_positions(positions: pa.RecordBatch, locate_units: UnitLocator) -> pa.RecordBatch:
    """Add `cell_id`, `hex_id` and `time_zone` to `longitude` and `latitude`."""
    longitude, latitude = positions["longitude"].to_numpy(), positions["latitude"].to_numpy()
    x_m, y_m = project_points(longitude, latitude)
    return pa.record_batch(
        {
            "longitude": longitude,
            "latitude": latitude,
            "cell_id": locate_units(x_m, y_m),
            "hex_id": compute_hex_ids(x_m, y_m),
            "time_zone": tzfpy.get_tz_batch(longitude.tolist(), latitude.tolist()),
        }
    )


def tabulate_utc_offsets(time_zones: Iterable[str], dates: Iterable[date]) -> pa.Table:
    """Use each date's offset at noon: US and Canadian clocks change at 02:00."""
    noons = [datetime.combine(day, time(12)) for day in dates]
    return pa.Table.from_pylist(
        [
            {
                "time_zone": zone,
                "date": noon.date(),
                "utc_offset_seconds": (
                    ZoneInfo(zone).utcoffset(noon) or timedelta()
                ).total_seconds(),
            }
            for zone in time_zones
            for noon in noons
        ]
    )
