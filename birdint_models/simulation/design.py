"""Simulation parameters. With the default departures, counts follow equations 1-7."""

import zlib
from dataclasses import dataclass

import numpy as np

from birdint_models.errors import InputError

SIZE_LIMITS = {  # inclusive (minimum, maximum)
    "cells": (1, 1600),
    "bcrs": (1, 60),
    "routes": (1, 7000),
    "checklists": (0, 20_000_000),
    "observers": (1, 2_000_000),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class SpeciesDesign:
    name: str = "Northern Bobwhite"
    scientific_name: str = "Colinus virginianus"
    aou: int = 2890
    birds_per_route: float = 5.0  # in the median cell and middle year, before zero inflation
    birds_per_checklist: float = 0.2  # likewise, at a typical effort
    trend: float = -0.03  # the grand mean of beta
    flock_sd: float = 0.0  # of normal noise on each checklist's log rate
    birds_per_sgs_route: float = 0.0  # 0 for a species that the woodcock survey does not count

    @property
    def uses_sgs(self) -> bool:
        return self.birds_per_sgs_route > 0


BOBWHITE = SpeciesDesign()
GOOSE = SpeciesDesign("Canada Goose", "Branta canadensis", 1720, 4.0, 0.3, 0.04, flock_sd=1.0)
WOODCOCK = SpeciesDesign(
    "American Woodcock", "Scolopax minor", 2280, 0.5, 0.04, -0.01, birds_per_sgs_route=3.0
)
# A common non-study species, so that the files exercise the species filter.
BACKGROUND_SPECIES = SpeciesDesign("American Robin", "Turdus migratorius", 7610)


@dataclass(frozen=True)
class Design:
    seed: int = 1
    species: tuple[SpeciesDesign, ...] = (BOBWHITE,)
    years: tuple[int, int] = (2010, 2019)
    cells: int = 50
    bcrs: int = 4
    routes: int = 150  # each gives about 7 acceptable runs in 10 years
    checklists: int = 20_000  # that pass the filters; 0 for no eBird at all
    observers: int = 1000  # in eBird; the least active may never submit a checklist
    effort_growth: float = 0.15  # yearly, in checklists and observers

    # The model's parameters. Standard deviations are on the log scale.
    alpha_bcr_sd: float = 0.5
    alpha_cell_sd: float = 0.6
    beta_bcr_sd: float = 0.02
    beta_cell_sd: float = 0.03
    year_sd: float = 0.15
    route_observer_sd: float = 0.5
    first_year_effect: float = -0.15
    ebird_observer_sd: float = 0.5
    bbs_zero_inflation: float = 0.1
    ebird_zero_inflation: float = 0.4

    # Departures from the model.
    habitat_sd: float = 0.0  # of log abundance between birding sites within a cell
    habitat_preference: float = 0.0  # correlation of a site's log popularity with its habitat
    spreading: float = 0.0  # fractional shrinkage of log popularity by the last year
    observer_improvement: float = 0.0  # yearly rise in every eBird observer's log rate
    overdispersion: float = 0.0  # negative binomial: variance is mean + this * mean^2
    rise_and_fall: float = 0.0  # log abundance in the middle year, above that at both ends
    smoothness_cells: float = 0.0  # width of the Gaussian kernel for spatial correlation
    alpha_surface_sd: float = 0.0  # of a smooth surface that is added to the cells' own effects
    beta_surface_sd: float = 0.0
    range_edge: float = 0.0  # fall in log abundance from the middle to the eastern edge
    shared_year_sd: float = 0.0  # of year effects in all cells
    route_sd: float = 0.0  # of an effect that a route's observers share
    ebird_cell_sd: float = 0.0  # of eBird's own departure from a cell's log abundance
    ebird_trend_sd: float = 0.0  # and from its slope
    x_share: float = 0.0  # of detections that are reported as X
    runs_entered_in_ebird: int = 0  # BBS runs whose 50 stops are also in the eBird files

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in SIZE_LIMITS.items():
            if not minimum <= getattr(self, name) <= maximum:
                raise InputError(
                    f"{name} must be in [{minimum:,}, {maximum:,}]; got {getattr(self, name)}."
                )
        if not 1966 <= self.years[0] < self.years[1] <= 2100:
            raise InputError(f"years must be increasing and in [1966, 2100]; got {self.years}.")
        if sum(species.uses_sgs for species in self.species) > 1 or not self.species:
            raise InputError(
                "species must be non-empty, and at most one may have birds_per_sgs_route > 0; "
                f"got {[species.name for species in self.species]}."
            )
        fractions = (self.spreading, self.x_share, abs(self.habitat_preference))
        if (
            not all(0 <= fraction <= 1 for fraction in fractions)
            or not -1 < self.effort_growth <= 10
        ):
            raise InputError(
                "spreading and x_share must be in [0, 1], habitat_preference in [-1, 1] and "
                f"effort_growth in (-1, 10]; got spreading={self.spreading}, "
                f"x_share={self.x_share}, habitat_preference={self.habitat_preference}, "
                f"effort_growth={self.effort_growth}."
            )

    @property
    def all_years(self) -> np.ndarray:
        return np.arange(self.years[0], self.years[1] + 1)

    def centre_years(self, year: np.ndarray) -> np.ndarray:
        return year - sum(self.years) / 2

    def create_rng(self, *stream_key: str) -> np.random.Generator:
        """Seed an independent stream per `stream_key`, so that a parameter affects only its own."""
        return np.random.default_rng([self.seed, zlib.crc32("/".join(stream_key).encode())])


DEFAULT_DESIGN = Design(
    species=(BOBWHITE, GOOSE, WOODCOCK),
    cells=40,
    routes=120,
    checklists=15_000,
    observers=700,
    x_share=0.02,
    runs_entered_in_ebird=3,
)
PAPER_SCALE = Design(cells=900, bcrs=25, routes=3090, checklists=1_500_000, observers=90_000)
