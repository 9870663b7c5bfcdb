"""Each source's table as the arrays of one common observation model."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from birdint_models.errors import InputError, InsufficientDataError
from birdint_models.model.covariates import convert_covariate
from birdint_models.model.data import SurveyData
from birdint_models.model.footprints import (
    ROUTE_LENGTH_M,
    compute_footprints,
    compute_route_offsets,
)
from birdint_models.model.lattice import Lattice
from birdint_models.model.validation import validate_data
from birdint_models.sampling.structure import Observations
from birdint_models.settings import ModelSettings
from birdint_models.sources.registry import PROTOCOLS, REFERENCE_SURVEY
from birdint_models.sources.survey import SurveyProtocol
from birdint_models.sources.tables.protocol import create_protocol

ModelName = Literal["bbs", "joint"]

MIN_DETECTIONS = 20


@dataclass(frozen=True)
class Survey:
    """One source's rows."""

    name: str
    protocol: SurveyProtocol
    flocking: bool
    count: np.ndarray
    cell_year: np.ndarray
    group: np.ndarray  # the observer, or the route and observer
    n_groups: int
    route: np.ndarray | None
    group_routes: np.ndarray | None  # by group, not by row
    covariates: pd.DataFrame
    offset: np.ndarray
    zero_keep_rate: np.ndarray | None  # None where subsampling did not depend on the count
    positions: np.ndarray | None = None  # longitude and latitude, if the survey's are public

    def select_rows(self, indices: np.ndarray) -> Survey:
        """Groups keep their numbers, so a fit to some rows predicts the others."""
        by_row = {name: value for name, value in vars(self).items() if name != "group_routes"}
        arrays = {n: value[indices] for n, value in by_row.items() if isinstance(value, np.ndarray)}
        return replace(self, covariates=self.covariates.iloc[indices], **arrays)  # type: ignore[arg-type]

    @property
    def observations(self) -> Observations:
        covariates = self.covariates.to_numpy()
        return Observations(
            self.count, self.cell_year, self.group, covariates, self.offset, self.zero_keep_rate
        )


def prepare(
    data: SurveyData, model: ModelName, options: ModelSettings
) -> tuple[Lattice, list[Survey]]:
    if model not in ("bbs", "joint"):
        raise InputError(f"model must be 'bbs' or 'joint', not {model!r}.")
    if model == "joint" and len(data.get_surveys()) == 1:
        raise InputError(
            "The joint model needs eBird or Singing-ground Survey counts, or other_surveys."
        )
    data = validate_data(data)
    tables = {
        name: rows
        for name, rows in data.get_surveys().items()
        if len(rows) and (model == "joint" or name == REFERENCE_SURVEY)
    }
    # Without a detection, a survey's own scale has no finite estimate.
    tables = {n: rows for n, rows in tables.items() if n in PROTOCOLS or rows["count"].any()}
    protocols = PROTOCOLS | {
        name: create_protocol(tables[name], survey.effort, survey.covariates)
        for name, survey in data.other_surveys.items()
        if name in tables
    }
    years = _select_years(tables, protocols, options)
    tables = {name: rows[rows["year"].isin(years)] for name, rows in tables.items()}
    covariates = {
        name: convert_covariate(name, covariate, data.cells["cell_id"], years)
        for name, covariate in data.covariates.items()
    }
    # One that is constant within this range has no effect to estimate.
    covariates = {name: each for name, each in covariates.items() if np.ptp(each.values) > 0}
    lattice = Lattice(data.cells, years, data.cell_size_m, covariates=covariates)
    runs = tables[REFERENCE_SURVEY]
    if options.route_footprints and lattice.is_grid and {"longitude", "latitude"} <= set(runs):
        arguments = runs, data.cells, data.cell_size_m
        if data.cell_size_m < ROUTE_LENGTH_M:
            lattice = replace(lattice, footprints=compute_footprints(*arguments))
        else:
            lattice = replace(lattice, route_offsets=compute_route_offsets(*arguments))
    surveys = [
        _convert_survey(name, protocols[name], rows, lattice, data.flocking)
        for name, rows in tables.items()
        if len(rows)
    ]
    check_sample_size(surveys, model, len(years))
    return lattice, surveys


def _select_years(
    tables: dict[str, pd.DataFrame], protocols: dict[str, SurveyProtocol], options: ModelSettings
) -> np.ndarray:
    """From the first to the last year with a survey that informs the trend.

    Under `ebird_year_term`, eBird's free year effects absorb any change common to all cells.
    """
    if REFERENCE_SURVEY not in tables:
        raise InsufficientDataError("The range has no BBS run to set abundance's scale.")
    years = pd.concat(
        rows["year"]
        for name, rows in tables.items()
        if not (protocols[name].is_opportunistic and options.ebird_year_term)
    )
    return np.arange(int(years.min()), int(years.max()) + 1)


def _convert_survey(
    name: str, protocol: SurveyProtocol, rows: pd.DataFrame, lattice: Lattice, flocking: bool
) -> Survey:
    offset = np.zeros(len(rows))
    if protocol.effort_column:
        offset += np.log(rows[protocol.effort_column].to_numpy(float))
    if protocol.compute_area_km2:
        area_km2 = np.asarray(protocol.compute_area_km2(rows), float)
        offset += np.log(area_km2 / (lattice.cell_size_m / 1000) ** 2)
    keep_rate = np.asarray(rows.get("zero_keep_rate", 1.0), float)
    has_positions = protocol.has_public_positions and {"longitude", "latitude"} <= set(rows)
    group = rows.groupby(list(protocol.group_columns), observed=True).ngroup().to_numpy()
    covariates = np.array([compute(rows) for compute in protocol.covariates.values()], float)
    covariates = covariates.reshape(len(protocol.covariates), len(rows)).T
    route = pd.factorize(rows[protocol.site_column])[0] if protocol.site_column else None
    return Survey(
        name=name,
        protocol=protocol,
        flocking=flocking,
        count=rows["count"].to_numpy(np.int64),
        cell_year=lattice.locate_rows(rows),
        group=group,
        n_groups=int(group.max()) + 1,
        route=route,
        group_routes=None if route is None else route[np.unique(group, return_index=True)[1]],
        covariates=pd.DataFrame(covariates, columns=list(protocol.covariates), copy=False),
        offset=offset,
        zero_keep_rate=keep_rate if (keep_rate < 1).any() else None,
        positions=rows[["longitude", "latitude"]].to_numpy() if has_positions else None,
    )


def check_sample_size(surveys: list[Survey], model: ModelName, n_years: int) -> None:
    total = sum(int((survey.count > 0).sum()) for survey in surveys)
    if total < MIN_DETECTIONS:
        counted = "BBS runs" if model == "bbs" else "runs and checklists"
        raise InsufficientDataError(
            f"The species is on {total} {counted} in its range, "
            f"and a fit needs at least {MIN_DETECTIONS}."
        )
    if model == "joint" and len(surveys) == 1:
        raise InsufficientDataError("The range has no counts besides the BBS's.")
    if n_years < 2:
        raise InsufficientDataError("All counts are from one year, so there is no trend.")
