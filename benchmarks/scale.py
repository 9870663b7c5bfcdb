"""Measures each fit's time, peak memory and range trend, by data size and model variant."""

import argparse
from pathlib import Path

from benchmarks import data_sets
from benchmarks.isolation import run_isolated
from benchmarks.study import parse_method


def measure_fit(data, method):
    from birdint_models import fit, trend_table

    posterior = fit(data, "bbs" if data.ebird is None else "joint", parse_method(method))
    trend = trend_table(posterior).query("region_type == 'range'").iloc[0]
    attributes = posterior.attrs
    return (
        f"{attributes['seconds']:.0f} | {attributes['min_ess_bulk']:.0f} | "
        f"{'yes' if attributes['converged'] else 'no: ' + attributes['problems']} | "
        f"{trend['trend_pct_per_year']:+.2f} ({trend['q025']:+.2f} to {trend['q975']:+.2f})"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    data_set_names = [*data_sets.SIMULATED_DESIGNS, *data_sets.REAL_SPECIES]
    parser.add_argument("--sets", nargs="+", choices=data_set_names, default=data_set_names[2:5])
    parser.add_argument("--real-data", type=Path, help=data_sets.load_data_set.__doc__)
    parser.add_argument("--years", type=int, nargs=2, default=(2010, 2019), help="for real sets")
    parser.add_argument(
        "--methods", nargs="+", default=["robust"], help="paper, robust, or e.g. spatial=true"
    )
    parser.add_argument("--cap", type=float, default=3600, help="timeout per fit, in seconds")
    arguments = parser.parse_args()
    if not arguments.real_data and data_sets.REAL_SPECIES.keys() & arguments.sets:
        parser.error("--real-data is required for real data sets")
    print("| Data | Method | Seconds | Lowest ESS | Converged | Range trend, % a year | Peak GB |")
    print("| --- " * 7 + "|")
    for name in arguments.sets:
        data = data_sets.load_data_set(name, arguments.real_data, tuple(arguments.years))
        for method in arguments.methods:
            outcome = run_isolated(measure_fit, (data, method), arguments.cap)
            table_cells = f"{outcome[0]} | {outcome[1]:.1f}" if outcome else "capped | | | |"
            print(f"| {name} | {method} | {table_cells} |", flush=True)


if __name__ == "__main__":
    main()
