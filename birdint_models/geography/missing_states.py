"""Distinguishes states missing from the input data from states outside a species' range."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from birdint_models.geography.grid import project_points

NEIGHBOUR_COUNT = 5
MAX_NEIGHBOUR_DISTANCE_M = 150_000
# In the BBS of 1966-2016 and 2007-2016, no state with true absence reaches these thresholds.
MIN_EXPECTED_OCCUPIED_SITES = 12
MIN_EXPECTED_RATE_SUM = 6
MIN_EXPECTED_RATE_SUM_IN_SMALL_STATE, MIN_EXPECTED_MEAN_RATE = 2.5, 0.5


def find_missing_states(sites: pd.DataFrame) -> list[str]:
    """Return the states with no detections where the nearest out-of-state sites predict many.

    `sites` has `state`, `longitude`, `latitude`, `n_surveys` and `n_detections`. A state with no
    detections that is adjacent to a missing state is also returned, because there is no evidence
    that its data are present.
    """
    points = np.column_stack(project_points(sites["longitude"], sites["latitude"]))
    site_states, n_surveys = sites["state"].to_numpy(object), sites["n_surveys"].to_numpy()
    detection_rate = sites["n_detections"].to_numpy() / n_surveys
    missing_states, adjacent_states = set(), {}
    for state in set(site_states) - set(site_states[detection_rate > 0]):
        is_in_state = site_states == state
        _, neighbour_indices = KDTree(points[~is_in_state]).query(
            points[is_in_state], NEIGHBOUR_COUNT, distance_upper_bound=MAX_NEIGHBOUR_DISTANCE_M
        )
        # KDTree returns an out-of-range index for a neighbour beyond `distance_upper_bound`.
        neighbour_rates = np.append(detection_rate[~is_in_state], 0)[neighbour_indices]
        adjacent_states[state] = set(
            np.append(site_states[~is_in_state], state)[neighbour_indices.ravel()]
        )
        expected_rate = neighbour_rates.mean(axis=1)
        expected_occupancy = np.minimum(
            (neighbour_rates > 0).mean(axis=1), expected_rate * n_surveys[is_in_state]
        )
        min_rate_sum = np.clip(
            MIN_EXPECTED_MEAN_RATE * is_in_state.sum(),
            MIN_EXPECTED_RATE_SUM_IN_SMALL_STATE,
            MIN_EXPECTED_RATE_SUM,
        )
        if (
            expected_occupancy.sum() >= MIN_EXPECTED_OCCUPIED_SITES
            or expected_rate.sum() >= min_rate_sum
        ):
            missing_states.add(state)
    while new_states := {
        state
        for state, neighbours in adjacent_states.items()
        if state not in missing_states and neighbours & missing_states
    }:
        missing_states |= new_states
    return sorted(missing_states)
