"""Scores candidate models on real BBS species. A stopped run resumes."""

import argparse
import pickle
import sys
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.validation.candidates import TMB_PEER, parse_candidate
from benchmarks.validation.report import format_report
from benchmarks.validation.species import (
    NAMED_SAMPLES,
    SAMPLE_SIZES,
    describe_species,
    draw_samples,
    load_species,
)
from benchmarks.validation.tasks import HOLD_OUT_TASKS, TASKS
from benchmarks.validation.tmb import SOURCES
from birdint_models.engine.manifests import compute_digest
from birdint_models.io.files import write_atomically
from birdint_models.model.cross_validation_steps import HELD_OUT_SCORES
from birdint_models.model.steps import BBS_FIT


def compute_cache_key(options):
    if options == TMB_PEER:
        return compute_digest([source.read_text() for source in SOURCES])
    return compute_digest(
        [options.model_dump(), BBS_FIT.code_version, HELD_OUT_SCORES.code_version]
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.validation", description=__doc__)
    add = parser.add_argument
    add("real_data", type=Path, help="holds bbs/whole-survey, regions and published")
    add("--candidates", nargs="+", default=["robust"], help=parse_candidate.__doc__)
    add("--tasks", nargs="+", choices=TASKS, default=[*HOLD_OUT_TASKS, "short", "long"])
    add(
        "--sample",
        choices=[*SAMPLE_SIZES, *NAMED_SAMPLES],
        default="development",
        help="score `final` only once",
    )
    add("--species", type=int, default=32, help="how many of the sample, in its order")
    add("--directory", type=Path, default=Path("output/validation"))
    add("--report-only", action="store_true", help="summarise the stored results, and fit nothing")
    arguments = parser.parse_args()
    real_data, directory = arguments.real_data.resolve(), arguments.directory.resolve()
    candidates = {text: parse_candidate(text) for text in arguments.candidates}
    eligible = describe_species(real_data, directory)
    named = {name: eligible[eligible["aou"].isin(codes)] for name, codes in NAMED_SAMPLES.items()}
    sample = (draw_samples(eligible) | named)[arguments.sample]

    results = []
    for species, task, candidate in product(
        sample[: arguments.species].itertuples(), arguments.tasks, candidates
    ):
        (extent, run_task), options = TASKS[task], candidates[candidate]
        if options == TMB_PEER and task not in HOLD_OUT_TASKS:
            continue
        key = compute_cache_key(options)
        path = directory / "results" / f"{species.aou}-{task}-{key[:16]}.pickle"
        if not (path.exists() or arguments.report_only):
            print(f"{species.species}: {task}, {candidate}", file=sys.stderr, flush=True)
            data = load_species(real_data, directory, species.aou, extent)
            try:
                tables = run_task(data, options, real_data, directory)
            except Exception as error:  # A failure is a result, and must not stop the other fits.
                tables = {"failures": pd.DataFrame({"error": [repr(error)]})}
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(pickle.dumps(tables))
        if path.exists():
            labels = {
                "aou": species.aou,
                "species": species.species,
                "n_detection_routes": species.n_routes,
                "task": task,
                "candidate": candidate,
            }
            results += [(n, t.assign(**labels)) for n, t in pickle.loads(path.read_bytes()).items()]
    print(format_report(results, arguments.candidates[0], real_data / "published"))


if __name__ == "__main__":
    main()
