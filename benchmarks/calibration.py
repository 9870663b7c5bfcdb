"""Simulation-based calibration of the sampler on the default joint model (Talts et al. 2018).

Parameters and counts are drawn from the PyMC model. Each true value's rank among the posterior's
draws is then uniform, if the sampler is correct.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

from birdint_models import ModelSettings, SamplerSettings, fit
from birdint_models.model.equations import assemble_model
from birdint_models.model.evaluation import INTERPRETER
from birdint_models.model.specification import specify_model
from birdint_models.model.surveys import prepare
from birdint_models.simulation.design import Design
from birdint_models.simulation.tables import simulate_tables
from birdint_models.sources.registry import PROTOCOLS

DESIGN = Design(years=(2010, 2015), cells=12, bcrs=2, routes=40, checklists=300, observers=30)
# The default priors give counts from 0 to beyond 1e9. These keep them in a realistic range.
NORMAL_PRIORS = {
    "mu_alpha": (8, 0.5),
    "mu_beta": (0, 0.05),
    "ebird_intercept": (-8, 0.5),
    "ebird_duration_min": (0, 0.002),
}
DEFAULT_NORMAL_PRIOR = (0, 0.1)
N_BINS = 10


def create_options():
    priors, protocols = {}, {name: PROTOCOLS[name] for name in ("bbs", "ebird")}
    for parameter in specify_model(protocols, ModelSettings(), False, {}).list_parameters():
        name = parameter.name
        if name.startswith("sd_"):
            priors[name] = {
                "distribution": "HalfNormal",
                "sigma": 0.05 if "beta" in name or "trend" in name else 0.4,
            }
        elif name.startswith("omega_"):
            priors[name] = {"distribution": "Beta", "alpha": 2, "beta": 8}
        elif not name.startswith("power_"):
            mu, sigma = NORMAL_PRIORS.get(name, DEFAULT_NORMAL_PRIOR)
            priors[name] = {"distribution": "Normal", "mu": mu, "sigma": sigma}
    return ModelSettings(priors=priors)


def compute_ranks(replicates):
    """One row per replicate: for each stored variable's first value, its rank from 0 to 1."""
    options, data = create_options(), replace(simulate_tables(DESIGN)[0], allow_no_zeros=True)
    built = assemble_model(*prepare(data, "joint", options), options)
    names = [*built.stored, "bbs_count", "ebird_count"]
    variables = [built.model[name] for name in names]
    draws = pm.draw(variables, replicates, random_seed=1, mode=INTERPRETER)
    rows = []
    for seed, values in enumerate(zip(*draws, strict=True)):
        truth = dict(zip(names, values, strict=True))
        tables = {n: t.assign(count=truth[f"{n}_count"]) for n, t in data.get_surveys().items()}
        sampler = SamplerSettings(seed=seed, draws=150, max_draws=150)
        with warnings.catch_warnings(action="ignore"):
            posterior = fit(data.replace_surveys(tables), "joint", options, sampler)["posterior"]
        is_below = {name: posterior[name].to_numpy() < truth[name] for name in built.stored}
        rows.append({name: values.mean(axis=(0, 1)).flat[0] for name, values in is_below.items()})
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    ranks = compute_ranks(parser.parse_args().replicates)
    p_values = ranks.apply(
        lambda column: stats.chisquare(np.histogram(column, N_BINS, (0, 1))[0]).pvalue
    )
    coverage = ((ranks > 0.05) & (ranks < 0.95)).mean()
    print(pd.DataFrame({"p_uniform": p_values, "coverage_90": coverage}).round(3).to_string())
    print(
        f"{len(p_values)} variables; lowest p {p_values.min():.3f}; {(p_values < 0.05).sum()} "
        f"under 0.05; mean coverage of 90% intervals {coverage.mean():.1%}"
    )


if __name__ == "__main__":
    main()
