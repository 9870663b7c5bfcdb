"""Classed colour scales, safe for colour-blind readers, shared by every map."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import ArrayLike

from birdint_models.results.draws import convert_to_percent

MODEL_COLOURS = {"bbs": "#d55e00", "joint": "#0072b2"}  # from Okabe and Ito's palette
MAX_BREAKS = 8


@dataclass(frozen=True)
class Scale:
    label: str
    breaks: tuple[float, ...]
    colours: tuple[str, ...]  # len(breaks) + 1; each class includes its lower break

    @property
    def ticks(self) -> list[str]:
        return [format_compact(value) for value in self.breaks]


def format_compact(value: float) -> str:
    for magnitude, suffix in ((1e6, "M"), (1e3, "k"), (0, "")):
        if abs(value) >= magnitude:
            return f"{value / (magnitude or 1):.3g}{suffix}".replace("-", "\N{MINUS SIGN}")
    return ""


def _build_scale(label: str, breaks: ArrayLike, colormap_name: str) -> Scale:
    edges = tuple(float(value) for value in np.asarray(breaks))
    colours = colormaps[colormap_name](np.linspace(0, 1, len(edges) + 1))
    return Scale(label, edges, tuple(to_hex(colour) for colour in colours))


def _list_round_numbers(digits: tuple[int, ...]) -> np.ndarray:
    return np.array([float(f"{digit}e{power}") for power in range(-12, 13) for digit in digits])


def _mirror_breaks(breaks: ArrayLike) -> np.ndarray:
    return np.concatenate([-np.flip(breaks), breaks])


# The breaks of the BBS's own trend maps.
TREND_SCALE = _build_scale("Trend, % a year", _mirror_breaks([0.5, 1, 2, 4, 7]), "RdYlBu")


def build_sequential_scale(label: str, values: ArrayLike, minimum_break: float = 0) -> Scale:
    """Choose round, roughly log-spaced breaks between the 5th and 99th percentiles of `values`."""
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    low, high = np.quantile(positive, [0.05, 0.99]) if len(positive) else (1, 1)
    for digits in ((1, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        candidates = _list_round_numbers(digits)
        last_index = max(int(np.searchsorted(candidates, high, side="right")) - 1, 0)
        breaks = candidates[
            min(int(np.searchsorted(candidates, minimum_break or low)), last_index) : last_index + 1
        ]
        if len(breaks) <= MAX_BREAKS:
            break
    return _build_scale(label, breaks[-MAX_BREAKS:], "YlGnBu")


def build_abundance_scale(values: ArrayLike) -> Scale:
    return build_sequential_scale("Relative abundance per cell", values)


def build_difference_scale(values: ArrayLike) -> Scale:
    """Build a diverging scale, blue where the joint model is more precise (Schindler et al.)."""
    upper_quantile = np.nanquantile(np.abs(np.asarray(values, float)), 0.8)
    candidates = _list_round_numbers((1, 2, 5))
    last_index = np.searchsorted(candidates, upper_quantile).clip(6, len(candidates) - 1)
    breaks = _mirror_breaks(candidates[[last_index - 4, last_index - 2, last_index]])
    return _build_scale("CV, BBS only minus joint (blue: joint is more precise)", breaks, "RdBu")


def convert_to_display_units(parameter: str, values: ArrayLike) -> np.ndarray:
    """Convert `beta` to % a year; return other parameters unchanged."""
    values = np.asarray(values, float)
    return convert_to_percent(values) if parameter == "beta" else values


def build_parameter_scale(parameter: str, values: ArrayLike) -> Scale:
    return TREND_SCALE if parameter == "beta" else build_abundance_scale(values)
