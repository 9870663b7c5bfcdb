"""Times ten-year fits of real species beside glmmTMB. It needs `Rscript` with that package."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.isolation import run_isolated
from benchmarks.validation.candidates import NAMED_CANDIDATES
from benchmarks.validation.species import SHORT_EXTENT, describe_species, draw_samples, load_species
from benchmarks.validation.tmb import add_groupings
from birdint_models import fit
from birdint_models.engine.cores import count_usable_cores

R_SCRIPT = Path(__file__).parent / "peers/basic_model.R"


def time_glmmtmb(data):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        add_groupings(data).to_csv(file.name)
        command = ["Rscript", R_SCRIPT, file.name, str(count_usable_cores())]
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    return dict(zip(("seconds", "converged", "sd_pair"), map(float, output.split()), strict=True))


def time_birdint(data):
    """The first fit compiles its program, and the second reuses it as a later species would."""
    row = {}
    for label in ("first", "compiled"):
        start_time = time.perf_counter()
        posterior = fit(data, options=NAMED_CANDIDATES["basic"])
        row[label] = time.perf_counter() - start_time
    sd_pair = float(posterior["posterior"]["sd_bbs_observer"].median())
    return row | {"converged": posterior.attrs["converged"], "sd_pair": sd_pair}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.laplace", description=__doc__)
    parser.add_argument("real_data", type=Path, help="as for benchmarks.validation")
    parser.add_argument("--species", type=int, default=8, help="how many of the final sample")
    parser.add_argument("--directory", type=Path, default=Path("output/validation"))
    arguments = parser.parse_args()
    real_data, directory = arguments.real_data.resolve(), arguments.directory.resolve()
    sample, rows = draw_samples(describe_species(real_data, directory))["final"], []
    for species in sample[: arguments.species].itertuples():
        data = load_species(real_data, directory, species.aou, SHORT_EXTENT)
        peer = {f"glmmtmb_{name}": value for name, value in time_glmmtmb(data).items()}
        own, _ = run_isolated(time_birdint, (data,), None)
        rows.append({"species": species.species, "runs": len(data.bbs)} | peer | own)
        print(rows[-1], flush=True)
    table = pd.DataFrame(rows).set_index("species")
    speeds = table[["first", "compiled"]].rdiv(table["glmmtmb_seconds"], axis=0)
    print(table.join(speeds.add_prefix("speed_")).round(2).to_string())
    print(f"Median speed over glmmTMB's:\n{speeds.median().round(2).to_string()}")


if __name__ == "__main__":
    main()
