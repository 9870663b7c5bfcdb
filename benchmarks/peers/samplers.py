"""Each sampler fits the published model with two chains, and returns its draws and seconds."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers.inputs import build_nuts_inputs, build_peer_inputs, rename_peer_draws
from birdint_models.settings import PAPER_MODEL, ModelSettings, SamplerSettings

MODEL_DIRECTORY = Path(__file__).parent
CHAINS, WARMUP_DRAWS, DRAWS = 2, 500, 500
MONITORED_VARIABLES = [
    "mu_alpha",
    "mu_beta",
    "bbs_first_year",
    "sds",
    "omega",
    "alpha",
    "beta",
    "log_gamma",
]


def get_max_tree_depth(data):
    """At the default of 10, early warm-up dominates the runtime. Tuned joint fits need only 5."""
    return 8 if data.ebird is None else 6


def run_birdint(data, seed, options=PAPER_MODEL):
    from birdint_models.model.fitting import fit

    start_time = time.perf_counter()
    posterior = fit(
        data, "bbs" if data.ebird is None else "joint", options, SamplerSettings(seed=seed)
    )
    draws = {name: values.to_numpy() for name, values in posterior["posterior"].items()}
    for name in ("alpha_bcr", "beta_bcr", "ebird_year", "ebird_cell"):
        draws.pop(name, None)
    return draws, time.perf_counter() - start_time


def build_pymc_model(inputs):
    """Build the parameterization of `published.stan`, without any of Birdint's model code."""
    import pymc as pm

    is_joint = inputs["ebird_n"] > 0
    with pm.Model() as model:
        sds = pm.Deterministic(
            "sds", pm.InverseGamma("variances", 0.01, 0.01, shape=inputs["n_variances"]) ** 0.5
        )
        omega = pm.Uniform("omega", 0, 1, shape=1 + is_joint)

        centred = {"bbs", "beta_bcr"} if is_joint else {"bbs"}

        def add_random_effect(name, index, shape, mean=0):
            if name in centred:
                return pm.Normal(f"raw_{name}", mean, sds[index], shape=shape)
            return mean + sds[index] * pm.Normal(f"raw_{name}", shape=shape)

        bcr, n_bcrs = inputs["bcr"], inputs["n_bcrs"]
        alpha_bcr = pm.Normal("alpha_bcr", pm.Normal("mu_alpha", 0, 10), sds[0], shape=n_bcrs)
        alpha = pm.Normal("alpha", alpha_bcr[bcr], sds[1])
        beta_bcr = add_random_effect("beta_bcr", 2, n_bcrs, pm.Normal("mu_beta", 0, 10))
        beta = pm.Deterministic("beta", beta_bcr[bcr] + add_random_effect("beta", 3, len(bcr)))
        linear_trend = alpha[:, None] + beta[:, None] * inputs["year"]
        noise = add_random_effect("gamma", 4, (inputs["n_cells"], inputs["n_years"]))
        field = pm.Deterministic("log_gamma", linear_trend + noise).flatten()
        predictors = {
            "bbs": inputs["bbs_offset"] + pm.Normal("bbs_first_year", 0, 10) * inputs["first_year"]
        }
        if is_joint:
            coefficients = pm.Normal("coefficients", 0, 10, shape=7)
            predictors["ebird"] = coefficients[0] + inputs["effort"] @ coefficients[1:]
        for index, (name, predictor) in enumerate(predictors.items()):
            group_effect = add_random_effect(name, 5 + index, inputs[f"{name}_groups"])[
                inputs[f"{name}_group"]
            ]
            rate = pm.math.exp(field[inputs[f"{name}_cell_year"]] + group_effect + predictor)
            pm.ZeroInflatedPoisson(name, 1 - omega[index], rate, observed=inputs[f"{name}_count"])
    return model


def run_pymc(backend, data, seed):
    import pymc as pm

    inputs, initial_values = build_nuts_inputs(data, first_index=0)
    is_joint = data.ebird is not None
    start_time = time.perf_counter()
    posterior = pm.sample(
        DRAWS,
        tune=WARMUP_DRAWS,
        chains=CHAINS,
        cores=CHAINS,
        nuts_sampler=backend,
        nuts={
            "max_treedepth" if backend == "nutpie" else "max_tree_depth": get_max_tree_depth(data)
        },
        initvals=initial_values,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        model=build_pymc_model(inputs),
    )["posterior"]
    seconds = time.perf_counter() - start_time
    names = MONITORED_VARIABLES + ["coefficients"] * is_joint
    draws = {name: posterior[name].to_numpy() for name in names}
    return rename_peer_draws(draws, is_joint), seconds


def compile_stan_model():
    """Compile once for all data sets, so that compilation is not timed."""
    import cmdstanpy
    import platformdirs

    source = (
        platformdirs.user_cache_path("birdint-benchmarks", ensure_exists=True) / "published.stan"
    )
    text = (MODEL_DIRECTORY / source.name).read_text()
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    # Eigen's alignment must match CmdStan's precompiled objects, which are built without -march.
    alignment_settings = (
        "MAX_ALIGN_BYTES=16",
        "MAX_STATIC_ALIGN_BYTES=16",
        "MALLOC_ALREADY_ALIGNED=1",
    )
    flags = " ".join(
        ["-O3 -march=native", *(f"-DEIGEN_{setting}" for setting in alignment_settings)]
    )
    options = {"STAN_NO_RANGE_CHECKS": True, "CXXFLAGS_OPTIM": flags}
    return cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True}, cpp_options=options)


def run_stan(data, seed):
    model, is_joint = compile_stan_model(), data.ebird is not None
    inputs, initial_values = build_nuts_inputs(data, first_index=1)
    start_time = time.perf_counter()
    result = model.sample(
        inputs,
        chains=CHAINS,
        iter_warmup=WARMUP_DRAWS,
        iter_sampling=DRAWS,
        inits=initial_values,
        max_treedepth=get_max_tree_depth(data),
        seed=seed,
        show_progress=False,
    )
    seconds = time.perf_counter() - start_time
    flat = {
        name: result.stan_variable(name)
        for name in MONITORED_VARIABLES + ["coefficients"] * is_joint
    }
    draws = {name: v.reshape(CHAINS, DRAWS, *v.shape[1:]) for name, v in flat.items()}
    draws["log_gamma"] = draws["log_gamma"].reshape(CHAINS, DRAWS, inputs["n_cells"], -1)
    return rename_peer_draws(draws, is_joint), seconds


def run_jags(data, seed):
    inputs, initial_values = build_peer_inputs(data, first_index=1)
    for name in ("bbs", "ebird"):
        del inputs[f"{name}_zeros"]
        initial_values[f"{name}_absent"] = np.zeros(inputs[f"{name}_n"])
    monitored = MONITORED_VARIABLES[:-1]

    def run_chain(chain_index):
        chain_seed = CHAINS * seed + chain_index
        rng_state = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {chain_seed}\n'
        commands = [
            "load glm",
            f'model in "{MODEL_DIRECTORY / "published.jags"}"',
            'data in "data.R"',
            "compile, nchains(1)",
            'parameters in "inits.R"',
            "initialize",
            f"update {WARMUP_DRAWS}",
            *(f"monitor {name}" for name in monitored),
            f"update {DRAWS}",
            "coda *",
        ]
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            (directory / "data.R").write_text(_format_r_dump(inputs))
            (directory / "inits.R").write_text(rng_state + _format_r_dump(initial_values))
            (directory / "script").write_text("\n".join(commands) + "\n")
            subprocess.run(["jags", "script"], cwd=directory, check=True, stdout=subprocess.DEVNULL)
            names = (
                pd.read_csv(directory / "CODAindex.txt", sep=" ", header=None)[0]
                .str.split("[")
                .str[0]
            )
            values = pd.read_csv(directory / "CODAchain1.txt", sep=r"\s+", header=None)[
                1
            ].to_numpy()
        return {
            name: values.reshape(len(names), -1)[names == name].T.squeeze() for name in monitored
        }

    start_time = time.perf_counter()
    with ThreadPoolExecutor(CHAINS) as pool:
        chains = list(pool.map(run_chain, range(CHAINS)))
    draws = {name: np.stack([chain_draws[name] for chain_draws in chains]) for name in monitored}
    return rename_peer_draws(draws, data.ebird is not None), time.perf_counter() - start_time


def _format_r_dump(values):
    lines = []
    for name, value in values.items():
        array = np.asarray(value)
        text = f"c({','.join(map(str, array.ravel(order='F').tolist()))})"
        if array.ndim == 2:
            text = f"structure({text}, .Dim = c{array.shape})"
        if array.size:
            lines.append(f'"{name}" <- {text}\n')
    return "".join(lines)


SAMPLERS = {
    "birdint": run_birdint,
    "birdint-robust": partial(run_birdint, options=ModelSettings()),
    "stan": run_stan,
    "nutpie": partial(run_pymc, "nutpie"),
    "numpyro": partial(run_pymc, "numpyro"),
    "jags": run_jags,
}
