"""Runs all speed benchmarks sequentially. Each can also be run alone, with its own options."""

import argparse
import subprocess
import sys

from benchmarks import data_sets

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--real-data", help=data_sets.load_data_set.__doc__)
parser.add_argument("--cap", default="1800", help="timeout in seconds for each peer's fit")
arguments = parser.parse_args()

sampling_options = ["--cap", arguments.cap, "--sets", "joint-30k", "joint-200k"]
if arguments.real_data:
    sampling_options += [*data_sets.REAL_SPECIES, "--real-data", arguments.real_data]
for module_name, *options in (
    ["ingestion"],
    ["pipeline"],
    ["scale"],
    ["sampling", *sampling_options],
):
    print(f"\n## {module_name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{module_name}", *options], check=True)
