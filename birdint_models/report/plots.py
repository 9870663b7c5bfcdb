"""Plots of a posterior, for notebooks."""

import xarray as xr
from matplotlib import pyplot
from matplotlib.axes import Axes

from birdint_models.errors import InputError
from birdint_models.report import scales
from birdint_models.report.charts import draw_trajectory, mark_unconverged
from birdint_models.report.contents import MODEL_NAMES
from birdint_models.report.maps import draw_map
from birdint_models.results.cells import cell_table
from birdint_models.results.regions import Regions, read_cells
from birdint_models.results.trends import index_table


def plot_map(
    posterior: xr.DataTree,
    parameter: str = "mean_abundance",
    year: int | None = None,
    axes: Axes | None = None,
) -> Axes:
    """Map the median of `mean_abundance`, of `beta` (in % a year), or of `gamma` in one year."""
    if parameter not in ("mean_abundance", "beta", "gamma"):
        raise InputError(
            f"parameter must be one of mean_abundance, beta, gamma; got {parameter!r}."
        )
    years = posterior["posterior"].dataset["year"].values
    if (year not in years) if parameter == "gamma" else (year is not None):
        raise InputError(
            f"year must be from {years[0]} to {years[-1]} if parameter is 'gamma', and None "
            f"otherwise; got parameter={parameter!r}, year={year}."
        )
    title = MODEL_NAMES[posterior.attrs["model"]]
    estimates = cell_table(posterior, parameter)
    if parameter == "gamma":
        estimates = estimates[estimates["year"] == year]
        title += f", {year}" + ("" if estimates["year_has_data"].all() else " (no surveys)")
    cells = estimates.merge(read_cells(posterior), on="cell_id")
    values = scales.convert_to_display_units(parameter, cells["q50"])
    scale = scales.build_parameter_scale(parameter, values)
    axes = _prepare_axes(axes, title, posterior)
    draw_map(axes, cells, values, scale, posterior.attrs["cell_size_m"], rings=[])
    return axes


def plot_trajectory(
    posterior: xr.DataTree,
    region: str | int = "range",
    regions: Regions = None,
    axes: Axes | None = None,
) -> Axes:
    """Plot the annual index of the range, a BCR or one of `regions`, with its 95% interval."""
    indices = index_table(posterior, regions)
    region_indices = indices[indices["region"] == str(region)]
    if region_indices["region_type"].nunique() != 1:
        region_names = ", ".join(indices["region"].unique())
        raise InputError(
            f"region must identify exactly one region with data ({region_names}); got {region!r}."
        )
    title = "Range" if region == "range" else f"Region {region}"
    axes = _prepare_axes(axes, title, posterior)
    draw_trajectory(axes, region_indices.rename(columns={"year_has_data": "has_data"}))
    return axes


def _prepare_axes(axes: Axes | None, title: str, posterior: xr.DataTree) -> Axes:
    axes = axes or pyplot.subplots(layout="constrained")[1]
    axes.set_title(title, parse_math=False)
    if not posterior.attrs["converged"]:
        mark_unconverged(axes)
    return axes
