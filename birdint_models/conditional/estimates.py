"""Result types of the conditional trend test."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from birdint_models.conditional.integration import Distribution

Form = Literal["auto", "poisson", "overdispersed", "widened"]

MAX_LOG_RATIO = 700  # keeps exp() finite, since JSON cannot represent infinity


@dataclass(frozen=True)
class Ratio:
    """Quantiles of a ratio of abundances, and the probability that it is under 1."""

    q025: float
    q50: float
    q975: float
    p_decline: float

    @classmethod
    def from_log_ratio(cls, log_ratio: Distribution, duration: float = 1) -> Self:
        log_quantiles = duration * log_ratio.compute_quantiles([0.025, 0.5, 0.975])
        q025, q50, q975 = np.exp(np.minimum(log_quantiles, MAX_LOG_RATIO)).tolist()
        return cls(q025, q50, q975, log_ratio.p_negative)


@dataclass(frozen=True)
class Trend:
    group: str
    start: float
    end: float
    phi: Ratio  # abundance at the end over that at the start
    per_time: Ratio  # the same for one unit of time
    n_units: int  # in the group, with effort at two times or more and a detection
    n_birds: int
    concentration: float | None  # posterior median; lower is more overdispersed
    form: Form  # the resolved form; never "auto"
    species: str = ""


@dataclass(frozen=True)
class Contrast:
    """A ratio of `per_time` ratios; `p_decline` is the probability that the first is the lower.

    change: a period over the one before. control: a group over the control.
    baci: a group's change over the control's change.
    """

    kind: Literal["change", "control", "baci"]
    group: str
    start: float
    end: float
    ratio: Ratio
    species: str = ""


@dataclass(frozen=True)
class TrendTest:
    trends: list[Trend]
    contrasts: list[Contrast]
    n_rows: int
    rows_left_out: dict[str, int]  # by reason
    species_left_out: dict[str, str] = field(default_factory=dict)  # species name to reason
