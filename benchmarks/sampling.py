"""Measures effective samples per second of Birdint and its peers, on the same cores."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import data_sets
from benchmarks.isolation import run_isolated
from benchmarks.peers.samplers import CHAINS, DRAWS, SAMPLERS, compile_stan_model
from birdint_models.sampling.convergence import compute_diagnostics

BIRDINT_SAMPLERS = ["birdint", "birdint-robust"]
PEER_SAMPLERS = [name for name in SAMPLERS if name not in BIRDINT_SAMPLERS]


def measure_sampler(sampler, data, seed):
    draws, seconds = SAMPLERS[sampler](data, seed)
    summaries = {
        name: (
            values.mean(axis=(0, 1)).ravel(),
            values.std(axis=(0, 1)).ravel(),
            *compute_diagnostics(values),
        )
        for name, values in draws.items()
    }
    return seconds, summaries


def compare_posteriors(reference, candidate):
    """Return the RMS difference of means in Monte Carlo standard errors, and the sd ratio."""
    squared_differences, sd_ratios = [], []
    for name in reference.keys() & candidate.keys():
        (mean, sd, _, ess, _), (other_mean, other_sd, _, other_ess, _) = (
            reference[name],
            candidate[name],
        )
        squared_differences.append(
            np.mean((mean - other_mean) ** 2 / (sd**2 * (1 / ess + 1 / other_ess)))
        )
        sd_ratios.append(np.median(other_sd / sd))
    return {"mean_gap": np.sqrt(np.mean(squared_differences)), "sd_ratio": np.median(sd_ratios)}


def run_samplers(data, samplers, seed, timeout_seconds):
    """Yield a row per sampler. Birdint's published-model fit runs first, as the reference."""
    reference = None
    for sampler in ["birdint", *samplers]:
        outcome = run_isolated(
            measure_sampler,
            (sampler, data, seed),
            timeout_seconds if sampler in PEER_SAMPLERS else None,
        )
        if outcome is None:
            yield {"sampler": sampler, "seconds": timeout_seconds, "ess": None}
            continue
        (seconds, summaries), _ = outcome
        if sampler == "birdint":
            reference = summaries
        yield {
            "sampler": sampler,
            "seconds": seconds,
            "ess": min(summary[3].min() for summary in summaries.values()),
            "tail_ess": min(summary[4].min() for summary in summaries.values()),
            "r_hat": max(summary[2].max() for summary in summaries.values()),
            **(compare_posteriors(reference, summaries) if sampler in PEER_SAMPLERS else {}),
        }


def summarize_fits(fits):
    """Tabulate ESS per second. A timed-out peer is assigned the highest peer ESS on its data.

    Machine speed varies, so each ratio uses the Birdint fits that immediately preceded the peer's.
    """
    fits = fits.astype({"ess": float})
    is_peer, is_timed_out = fits["sampler"].isin(PEER_SAMPLERS), fits["ess"].isna()
    imputed_ess = fits["ess"].where(is_peer).groupby(fits["data"]).transform("max")
    ess = fits["ess"].mask(is_timed_out, imputed_ess.fillna(CHAINS * DRAWS))
    fits = fits.assign(stopped=is_timed_out, ess_per_second=ess / fits["seconds"])
    fits["tail_ess_per_second"] = fits.get("tail_ess", np.nan) / fits["seconds"]
    for sampler in BIRDINT_SAMPLERS:
        birdint_speed = fits["ess_per_second"].where(fits["sampler"] == sampler)
        fits[sampler] = birdint_speed.groupby([fits["data"], fits["seed"]]).ffill().where(is_peer)
    latest = fits.drop_duplicates(["data", "sampler", "seed"], keep="last")
    groups = latest.groupby(["data", "sampler"])
    speed = groups["ess_per_second"]
    table = groups.mean().assign(
        seed=groups.size(),
        stopped=groups["stopped"].sum(),
        slowest=speed.min(),
        fastest=speed.max(),
    )
    for sampler in BIRDINT_SAMPLERS:
        table[f"{sampler} / this"] = table.pop(sampler) / table["ess_per_second"]
    return table.rename(columns={"seed": "fits"})


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sampling", description=__doc__)
    data_set_names, optional_samplers = (
        [*data_sets.SIMULATED_DESIGNS, *data_sets.REAL_SPECIES],
        ["birdint-robust", *PEER_SAMPLERS],
    )
    parser.add_argument(
        "--sets", nargs="+", choices=data_set_names, default=["joint-30k", "joint-200k"]
    )
    parser.add_argument("--real-data", type=Path, help=data_sets.load_data_set.__doc__)
    parser.add_argument(
        "--samplers", nargs="*", choices=optional_samplers, default=optional_samplers
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cap", type=float, default=1800, help="timeout per peer fit, in seconds")
    parser.add_argument("--record", type=Path, help="JSONL file to append to and summarize")
    arguments = parser.parse_args()
    if not arguments.real_data and data_sets.REAL_SPECIES.keys() & arguments.sets:
        parser.error("--real-data is required for real data sets")
    if "stan" in arguments.samplers:
        compile_stan_model()
    record_path = arguments.record
    lines = record_path.read_text().splitlines() if record_path and record_path.exists() else []
    for name in arguments.sets:
        data = data_sets.load_data_set(name, arguments.real_data)
        samplers = list(arguments.samplers)
        for seed in arguments.seeds:
            for row in run_samplers(data, samplers, seed, arguments.cap):
                if row["ess"] is None:
                    samplers.remove(row["sampler"])  # other seeds would also time out
                lines.append(json.dumps({"data": name, "seed": seed} | row, default=float))
                print(lines[-1], flush=True)
                if record_path:
                    record_path.write_text("\n".join(lines) + "\n")
    print(
        summarize_fits(pd.DataFrame(map(json.loads, lines))).to_string(float_format="{:.3g}".format)
    )


if __name__ == "__main__":
    main()
