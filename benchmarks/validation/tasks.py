"""What is run for one species and candidate model. Each task returns tables by name."""

import time
import warnings
from functools import partial

import geopandas
import pandas as pd

from benchmarks.validation.candidates import TMB_PEER
from benchmarks.validation.reference import tabulate_reference_trends
from benchmarks.validation.species import LONG_EXTENT, NORTH_EAST, SHORT_EXTENT
from benchmarks.validation.tmb import score_with_tmb
from birdint_models import (
    SamplerSettings,
    fit,
    index_table,
    predictive_table,
    score_held_out_runs,
    trend_table,
)
from birdint_models.model.cross_validation import assign_folds

DECADES = [(1970, 1980), (1980, 1990), (1990, 2000), (2000, 2010), (2006, 2016)]
FOLDS = 4  # of which the first is held out
# A mean score needs fewer draws than the convergence rule asks of every parameter.
SCORING_SAMPLER = SamplerSettings(draws=400, max_draws=400)


def score_runs(scheme, data, options, real_data, directory):
    if options == TMB_PEER:
        is_held_out = assign_folds(data, scheme, FOLDS, SCORING_SAMPLER.seed) == 0
        return {"scores": score_with_tmb(data, is_held_out, directory / "tmb")}
    scores = score_held_out_runs(data, FOLDS, options, SCORING_SAMPLER, scheme=scheme, max_folds=1)
    return {"scores": scores}


def read_states(real_data):
    states = geopandas.read_file(real_data / "regions/states-provinces.gpkg")
    return states.rename(columns={"province_state": "region"})


def summarise_north_east(data, options, real_data, directory):
    """Only the trends of the area's own states, each beside one from fixed effects."""
    states = read_states(real_data)
    states = states[(states["country_code"] + "-" + states["prov_state"]).isin(NORTH_EAST.area)]
    tables = summarise_fit([], data, options, real_data, directory)
    trends = tables["trends"].merge(tabulate_reference_trends(data.bbs, states))
    del tables["indices"]  # no agency has an index of this area
    return tables | {"trends": trends}


def summarise_fit(periods, data, options, real_data, directory):
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        posterior = fit(data, options=options)
    diagnostics = {name: posterior.attrs[name] for name in ("converged", "problems")}
    diagnostics["seconds"] = time.perf_counter() - started
    states = read_states(real_data)
    trends = trend_table(posterior, periods, {"state": states})
    codes = states.set_index("region")["prov_state"]
    return {
        "diagnostics": pd.DataFrame([diagnostics]),
        "checks": predictive_table(posterior),
        "trends": trends.assign(state_code=trends["region"].map(codes)),
        "indices": index_table(posterior).query("region_type == 'range'"),
    }


TASKS = {  # each with its extent
    "routes": (SHORT_EXTENT, partial(score_runs, "routes")),
    "blocks": (SHORT_EXTENT, partial(score_runs, "blocks")),
    "years": (SHORT_EXTENT, partial(score_runs, "years")),
    "short": (SHORT_EXTENT, partial(summarise_fit, [])),
    "long": (LONG_EXTENT, partial(summarise_fit, DECADES)),
    "north-east": (NORTH_EAST, summarise_north_east),
}
HOLD_OUT_TASKS = ("routes", "blocks", "years")
