"""Scores held-out runs by a spatial TMB model. It needs `Rscript` with that package."""

import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, ndimage, sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from birdint_models.geography.grid import project_points

SOURCES = [Path(__file__).parents[1] / f"peers/spatial_model.{suffix}" for suffix in ("R", "cpp")]
MARGIN_NODES = 2  # around the routes, since the field's variance is inflated at the mesh's edge


def build_mesh(points):
    """The Laplacian of a unit square mesh around `points`, and their bilinear weights on it."""
    points = points - np.floor(points.min(axis=0)) + MARGIN_NODES
    lower = np.floor(points).astype(int)
    corners = lower + np.array(list(product((0, 1), repeat=2)))[:, None]
    is_node = np.zeros(corners.max(axis=(0, 1)) + MARGIN_NODES + 1, bool)
    is_node[*corners.T] = True
    is_node = ndimage.binary_dilation(is_node, iterations=MARGIN_NODES)
    nodes = KDTree(np.argwhere(is_node))
    edges = nodes.query_pairs(1.1, output_type="ndarray").T
    adjacency = sparse.coo_array((np.ones(edges.shape[1]), tuple(edges)), (nodes.n, nodes.n))
    weights = np.prod(1 - np.abs(corners - points), axis=-1).ravel()
    indices = np.tile(np.arange(len(points)), 4), nodes.query(corners)[1].ravel()
    interpolation = sparse.coo_array((weights, indices), (len(points), nodes.n))
    return csgraph.laplacian(adjacency + adjacency.T), interpolation


def score_with_tmb(data, is_held_out, directory):
    """As `score_held_out_runs` for one fold. `directory` keeps the compiled model."""
    directory.mkdir(parents=True, exist_ok=True)
    for source in SOURCES:
        shutil.copy2(source, directory)
    runs = data.bbs
    points = np.column_stack(project_points(runs["longitude"], runs["latitude"]))
    laplacian, interpolation = build_mesh(points / data.cell_size_m)
    io.mmwrite(directory / "laplacian.mtx", laplacian)
    io.mmwrite(directory / "interpolation.mtx", interpolation)
    np.savetxt(directory / "eigenvalues.txt", np.linalg.eigvalsh(laplacian.toarray()))
    add_groupings(data).assign(is_held_out=is_held_out.astype(int)).to_csv(directory / "runs.csv")
    subprocess.run(["Rscript", SOURCES[0], directory], check=True, stdout=subprocess.DEVNULL)
    indices = np.flatnonzero(is_held_out)
    held_out = runs.iloc[indices][["route_id", "year", "cell_id", "count"]]
    scores = pd.read_csv(directory / "scores.csv").set_index(held_out.index)
    return held_out.join(scores).assign(model="bbs", row_index=indices, fold=1)


def add_groupings(data):
    """The runs, with the numeric columns that the R peers read."""
    runs = data.bbs.merge(data.cells[["cell_id", "bcr"]], "left")
    groupings = {
        "cell": ["cell_id"],
        "cell_year": ["cell_id", "year"],
        "route": ["route_id"],
        "pair": ["route_id", "observer_id"],
    }
    return runs.assign(
        t=runs["year"] - sum(data.years) / 2,
        is_first_year=runs["is_first_year"].astype(int),
        **{name: runs.groupby(columns).ngroup() for name, columns in groupings.items()},
    )
