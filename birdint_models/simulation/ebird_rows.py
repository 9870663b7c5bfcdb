"""Builds a download's rows: valid checklists, plus duplicates and invalid rows.

Of the additions, only BBS stops entered in eBird may change a result. The pipeline must merge or
filter out the others.
"""

import numpy as np
import pandas as pd

from birdint_models.simulation.checklists import X_COUNT
from birdint_models.simulation.design import BACKGROUND_SPECIES
from birdint_models.simulation.realization import Realization

FILTER_VIOLATIONS: tuple[dict[str, object], ...] = (  # each fails one filter, at its boundary
    {"is_complete": False},
    {"is_incidental": True},
    {"duration_min": 300},
    {"is_stationary": False, "distance_km": 5.0},
    {"n_observers": 10},
    {"days_from_june": -1},
    {"days_from_june": 61},
    {"clock_minutes": None},
    {"duration_min": None},
)
INVALID_FRACTION = 0.01  # per violation
INVALID_CHECKLIST_COUNT = 50  # makes a filter failure visible in the counts
SUBSPECIES_FRACTION = 0.1
STOPS_PER_RUN = 50


def build_sampling_rows(realization: Realization) -> pd.DataFrame:
    """Return one row per observer's copy of a checklist, with a count column per species."""
    design, rng = realization.design, realization.design.create_rng("ebird clutter")
    counts = {species.name: realization.draw_ebird_counts(species) for species in design.species}
    valid = realization.checklists.assign(is_complete=True, is_incidental=False, **counts).astype(
        {"clock_minutes": "Int64", "duration_min": "Int64"}
    )
    unshared = valid.assign(is_shared=False, **dict.fromkeys(counts, INVALID_CHECKLIST_COUNT))
    invalid = [
        unshared.sample(frac=INVALID_FRACTION, random_state=rng).assign(**violation)
        for violation in FILTER_VIOLATIONS
    ]
    stops = [_build_bbs_stop_checklists(realization, rng)] if design.runs_entered_in_ebird else []
    extra = pd.concat([*invalid, *stops]).astype(
        {"clock_minutes": "Int64", "duration_min": "Int64"}
    )
    extra["number"] = valid["number"].max() + 2 + np.arange(len(extra))
    rows = pd.concat([valid, extra], ignore_index=True)
    rows["group"] = rows["number"].astype("Int64").where(rows["is_shared"])
    if BACKGROUND_SPECIES.name not in rows:
        rows[BACKGROUND_SPECIES.name] = rng.poisson(0.4, len(rows))
    shared = rows[rows["is_shared"]]
    copies = shared.assign(number=shared["number"] + 1, observer_id=shared["observer_id"] + 1)
    return pd.concat([rows, copies]).sample(frac=1, random_state=rng, ignore_index=True)


def build_observation_rows(
    rows: pd.DataFrame, species_name: str, rng: np.random.Generator
) -> pd.DataFrame:
    """Return one species' rows, with some counts split between species and subspecies."""
    detections = rows[rows[species_name] != 0]
    count = detections[species_name].to_numpy()
    is_split = (count != X_COUNT) & (rng.random(len(detections)) < SUBSPECIES_FRACTION)
    subspecies_count = rng.binomial(count * is_split, 0.5)
    parts = pd.concat(
        [
            detections.assign(count=count - subspecies_count, is_subspecies=False),
            detections.assign(count=subspecies_count, is_subspecies=True),
        ],
        ignore_index=True,
    )
    return parts[parts["count"] != 0]


def _build_bbs_stop_checklists(realization: Realization, rng: np.random.Generator) -> pd.DataFrame:
    """Return three-minute stationary checklists that duplicate the counts of some BBS runs."""
    used_runs = realization.bbs_runs[realization.bbs_runs["is_used"]]
    runs = used_runs.sample(
        min(realization.design.runs_entered_in_ebird, len(used_runs)), random_state=rng
    )
    stops = runs.loc[runs.index.repeat(STOPS_PER_RUN)].reset_index(drop=True)
    stop_index = np.tile(np.arange(STOPS_PER_RUN), len(runs))
    counts = {
        species.name: rng.multinomial(
            realization.draw_bbs_counts(species)[runs.index],
            np.full(STOPS_PER_RUN, 1 / STOPS_PER_RUN),
        ).ravel()
        for species in realization.design.species
    }
    return stops[["bcr", "latitude", "longitude", "year"]].assign(
        site=90_000_000 + STOPS_PER_RUN * stops["route_id"] + stop_index,
        observer_id=9_000_000 + stops["observer_id"],
        days_from_june=stops["day"] - 1,
        clock_minutes=330 + 5 * stop_index,
        is_stationary=True,
        distance_km=0.0,
        duration_min=3,
        n_observers=1,
        is_shared=False,
        is_complete=True,
        is_incidental=False,
        **counts,
    )
