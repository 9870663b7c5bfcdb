"""Profiles `birdint run` by step on a simulated continent, and times adding a second species."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from birdint_models.pipeline import SAMPLING_STEPS, STEPS
from birdint_models.simulation.design import BACKGROUND_SPECIES, BOBWHITE, PAPER_SCALE
from birdint_models.simulation.downloads import simulate_downloads

STEP_LOG_PATTERN = re.compile(r"(\w+), [\d,]+ rows? in ([\d.]+) s$", re.MULTILINE)
STEP_GROUPS = {step.name: step.name if step in SAMPLING_STEPS else step.group for step in STEPS}


def time_birdint_command(directory, *arguments):
    """Return the command's elapsed seconds, and the seconds of each step that it materialized."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "birdint_dagster", *arguments]
    log = subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stderr
    step_seconds = pd.Series(
        {name: float(seconds) for name, seconds in STEP_LOG_PATTERN.findall(log)}
    )
    return time.perf_counter() - start_time, step_seconds


def main():
    with tempfile.TemporaryDirectory() as directory:
        settings_file = simulate_downloads(Path(directory), PAPER_SCALE)
        seconds, step_seconds = time_birdint_command(directory, "run")
        rows = {
            f"Steps: {name}": duration
            for name, duration in step_seconds.groupby(STEP_GROUPS).sum().items()
        }
        slowest = step_seconds.drop(
            [step.name for step in SAMPLING_STEPS], errors="ignore"
        ).nlargest(3)
        rows |= {f"Among those, {name}": duration for name, duration in slowest.items()}
        rows[f"Outside the {len(step_seconds)} steps: imports, Dagster, report"] = (
            seconds - step_seconds.sum()
        )
        rows["Whole run"] = seconds
        rows["A run with nothing to do"] = time_birdint_command(directory, "run")[0]
        rows["`birdint --help`"] = time_birdint_command(directory, "--help")[0]

        species_list = f'["{BOBWHITE.name}", "{BACKGROUND_SPECIES.name}"]'
        settings_file.write_text(
            settings_file.read_text().replace(f'["{BOBWHITE.name}"]', species_list)
        )
        rows["Data of a second species"], step_seconds = time_birdint_command(
            directory, "run", "--data-only"
        )
        if (
            step_seconds.empty
            or step_seconds.index.str.fullmatch(r"ebird_(sampling|observation)_rows").any()
        ):
            raise SystemExit(
                "Expected new steps but no eBird scan for a second species; got "
                f"{list(step_seconds.index)}."
            )
    print("| Part | Seconds |\n| --- | --- |")
    print(*(f"| {name} | {duration:.2f} |" for name, duration in rows.items()), sep="\n")


if __name__ == "__main__":
    main()
