"""Pads a model to one of a few sizes, so that many species share a compiled program.

An added cell, BCR, basis function, route or group has no rows. Its effects are independent of all
data, and change no other variable's posterior.
"""

from dataclasses import replace

import numpy as np

from birdint_models.model.lattice import Lattice
from birdint_models.model.surveys import Survey
from birdint_models.sampling.rows import round_up_size

MIN_CELL_STEP, MAX_CELL_STEP = 32, 256
GROUP_STEP, BCR_STEP = 256, 8
# Sizes are raised to those of a typical range on the default grid, so that the number of cells
# decides the others. No size more than triples for that.
BCRS_PER_CELL, GROUPS_PER_CELL = 0.035, 5.3
MAX_TYPICAL_BCRS, MAX_GROWTH = 32, 3


def pad_lattice(lattice: Lattice, cell_indices: np.ndarray) -> Lattice:
    """The cells `cell_indices`, and then copies of them."""
    n_cells = round_up_size(len(cell_indices), MIN_CELL_STEP, MAX_CELL_STEP)
    n_bcrs = _raise_to_typical(len(lattice.bcrs), min(BCRS_PER_CELL * n_cells, MAX_TYPICAL_BCRS))
    return lattice.select_cells(np.resize(cell_indices, n_cells), n_bcrs + -n_bcrs % BCR_STEP)


def pad_groups(survey: Survey, n_cells: int) -> Survey:
    n_groups = _raise_to_typical(survey.n_groups + 1, GROUPS_PER_CELL * n_cells)
    n_groups = round_up_size(n_groups, GROUP_STEP)
    if survey.group_routes is None:
        return replace(survey, n_groups=n_groups)
    first_added = int(survey.group_routes.max()) + 1
    n_routes = next(n for n in (n_groups // 3, n_groups * 3 // 4, n_groups) if n > first_added)
    added_routes = np.resize(np.arange(first_added, n_routes)[::-1], n_groups - survey.n_groups)
    return replace(
        survey, n_groups=n_groups, group_routes=np.append(survey.group_routes, added_routes)
    )


def _raise_to_typical(size: int, typical_size: float) -> int:
    return max(size, int(typical_size)) if typical_size <= MAX_GROWTH * size else size
