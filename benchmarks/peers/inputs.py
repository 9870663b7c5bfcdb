"""Converts one species' data to the arrays that the peer samplers read."""

import numpy as np

from birdint_models.model.surveys import prepare
from birdint_models.settings import PAPER_MODEL

INITIAL_SDS = {  # initial values for NUTS, in the order of the peers' `sds` vector
    "alpha_bcr": 1,
    "alpha_cell": 1,
    "beta_bcr": 0.05,
    "beta_cell": 0.05,
    "gamma": 0.3,
    "bbs_observer": 0.5,
    "ebird_observer": 0.5,
}


def build_peer_inputs(data, first_index):
    """Return the data and initial values. Effort is standardized, as an expert user would do."""
    lattice, surveys = prepare(data, "bbs" if data.ebird is None else "joint", PAPER_MODEL)
    empty_array = np.zeros(0, int)
    inputs = {
        "n_cells": lattice.shape[0],
        "n_years": lattice.shape[1],
        "n_bcrs": len(lattice.bcrs),
        "n_variances": len(INITIAL_SDS) - (data.ebird is None),
        "bcr": np.searchsorted(lattice.bcrs, lattice.cells["bcr"]) + first_index,
        "year": lattice.centred_years,
        "bbs_offset": surveys[0].offset[0],
        **dict.fromkeys(["ebird_n", "ebird_zeros", "ebird_groups"], 0),
        **dict.fromkeys(["ebird_count", "ebird_cell_year", "ebird_group"], empty_array),
        "effort": np.zeros((0, 6)),
    }
    for survey in surveys:
        order = np.argsort(survey.count > 0, kind="stable")
        covariates = survey.covariates.to_numpy()[order]
        inputs |= {
            f"{survey.name}_n": len(order),
            f"{survey.name}_zeros": int((survey.count == 0).sum()),
            f"{survey.name}_groups": survey.n_groups,
            f"{survey.name}_count": survey.count[order],
            f"{survey.name}_cell_year": survey.cell_year[order] + first_index,
            f"{survey.name}_group": survey.group[order] + first_index,
        }
        if survey.name == "bbs":
            inputs["first_year"] = covariates[:, 0]
        else:
            inputs["effort"] = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0)
    mean_log_abundance = np.log(surveys[0].count.mean()) - inputs["bbs_offset"]
    initial_values = {"mu_alpha": mean_log_abundance, "mu_beta": 0.0}
    if len(surveys) > 1:
        initial_values["coefficients"] = np.append(
            np.log(surveys[1].count.mean()) - mean_log_abundance, np.zeros(6)
        )
    return inputs, initial_values


def build_nuts_inputs(data, first_index):
    """Also initialize the variances and centred effects, which NUTS would otherwise randomize."""
    inputs, initial_values = build_peer_inputs(data, first_index)
    initial_values |= {
        "variances": np.square([*INITIAL_SDS.values()][: inputs["n_variances"]]),
        "alpha_bcr": np.full(inputs["n_bcrs"], initial_values["mu_alpha"]),
        "alpha": np.full(inputs["n_cells"], initial_values["mu_alpha"]),
    }
    if data.ebird is not None:
        initial_values["raw_beta_bcr"] = np.zeros(inputs["n_bcrs"])
    return inputs, initial_values


def rename_peer_draws(draws, is_joint):
    """Split a peer's (chain, draw, ...) vectors into scalars with Birdint's names."""
    renamed = dict(draws)
    sds, omega = np.moveaxis(renamed.pop("sds"), -1, 0), renamed.pop("omega")
    renamed |= {f"sd_{name}": sd for name, sd in zip(INITIAL_SDS, sds, strict=False)}
    sources = ("bbs", "ebird")[: 1 + is_joint]
    return renamed | {f"omega_{name}": omega[..., k] for k, name in enumerate(sources)}
