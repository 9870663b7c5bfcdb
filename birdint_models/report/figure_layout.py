"""Renders panels: one SVG each for responsive pages, or a multi-panel sheet for PNG and PDF."""

import io
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from birdint_models.report.charts import mark_stale, mark_unconverged

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # do not parse dollar signs in names as mathtext
    "svg.fonttype": "none",
    "svg.hashsalt": "birdint",
    "pdf.fonttype": 42,
}
_REPRODUCIBLE_METADATA = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None},
    "png": {},
}


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], None]
    converged: bool = True
    is_stale: bool = False


@dataclass(frozen=True)
class Layout:
    size_inches: tuple[float, float]  # of one panel
    margins: tuple[float, float, float, float]  # left, bottom, right, top, as fractions of the size
    n_columns: int  # on a sheet


CHART_LAYOUT = Layout((4.2, 3.2), (0.16, 0.21, 0.97, 0.9), 2)
MAP_LAYOUT = Layout((4.2, 4.0), (0.03, 0.11, 0.97, 0.92), 2)
TRACE_LAYOUT = Layout((2.8, 1.4), (0.22, 0.17, 0.94, 0.82), 4)


@dataclass(frozen=True)
class Sheet:
    name: str  # the exported file's stem
    title: str
    caption: str
    panels: list[Panel]
    layout: Layout = CHART_LAYOUT


def render_panel_svg(panel: Panel, layout: Layout) -> bytes:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        # Fixed margins avoid the extra draw pass that automatic layout needs.
        figure = Figure(layout.size_inches)
        figure.subplots_adjust(*layout.margins)
        _draw_panel(panel, figure.subplots())
        return _serialize_figure(figure, "svg")


def render_sheet(
    sheet: Sheet, species: str, file_format: str, dpi: int = 200, note: str = ""
) -> bytes:
    n_columns = min(sheet.layout.n_columns, len(sheet.panels))
    n_rows = -(-len(sheet.panels) // n_columns)
    width, height = n_columns * sheet.layout.size_inches[0], n_rows * sheet.layout.size_inches[1]
    title = textwrap.fill(f"{species}: {sheet.title}", int(width * 10))
    caption = textwrap.fill(f"{sheet.caption} {note}", int(width * 15))
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(
            (width, height + 0.5 + 0.14 * caption.count("\n")),
        )
        figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
        figure.suptitle(title, x=0.01, ha="left", weight="bold", size=11)
        figure.supxlabel(caption, x=0.01, ha="left", size=7.5, color="#444")
        for index, panel in enumerate(sheet.panels, start=1):
            _draw_panel(panel, figure.add_subplot(n_rows, n_columns, index))
        return _serialize_figure(figure, file_format, dpi)


def _draw_panel(panel: Panel, axes: Axes) -> None:
    panel.draw(axes)
    axes.set_title(panel.title)
    if not panel.converged:
        mark_unconverged(axes)
    if panel.is_stale:
        mark_stale(axes)


def _serialize_figure(figure: Figure, file_format: str, dpi: int = 100) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(
        buffer, format=file_format, dpi=dpi, metadata=_REPRODUCIBLE_METADATA[file_format]
    )
    return buffer.getvalue()
