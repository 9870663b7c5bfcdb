"""Times the eBird scan against gawk and DuckDB, and the data stage, on synthetic files.

Run `python -m benchmarks.ingestion`. Each timing is of a new process, including imports. The input
is read into the page cache before each scan.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from benchmarks import ebird_input
from birdint_models.simulation.design import BOBWHITE, PAPER_SCALE
from birdint_models.simulation.downloads import simulate_downloads

SCAN_STEP = "birdint_models.sources.ebird.staging:EBIRD_OBSERVATION_ROWS"
DATA_STAGE_STEP = "birdint_models.ranges.species_ranges:SPECIES_RANGES"
# Run in a separate process, so that the benchmark's own imports are not timed.
MATERIALIZE_SCRIPT = """
import pathlib, pkgutil, sys
from birdint_models.sources.bbs.species_list import resolve_species
from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.settings import load_settings
from birdint_models.engine.step import PartitionContext
settings, step = load_settings(pathlib.Path(sys.argv[1])), pkgutil.resolve_name(sys.argv[2])
species = resolve_species(settings)[0] if step.per_species else None
materialize_with_dependencies([step], PartitionContext(settings, species))
"""
# One species filter as auk writes it, in the C locale, where gawk is fastest.
GAWK_COMMAND = "LC_ALL=C gawk -F '\\t' " + shlex.quote(f'$7 == "{BOBWHITE.scientific_name}"')
# The same filter by DuckDB's own reader, which reads no archive.
DUCKDB_SCRIPT = f"""
import duckdb, sys
rows = duckdb.read_csv(sys.argv[1], sep="\\t", quotechar="", all_varchar=True)
rows = rows.filter('''"SCIENTIFIC NAME" = '{BOBWHITE.scientific_name}' ''')
rows.write_parquet(sys.argv[2])
"""
OBSERVATION_FILE, SAMPLING_FILE = "ebd_relDec-2025.txt", "ebd_sampling_relDec-2025.txt"
ROWS_PER_CHECKLIST = 12


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} | {self.cpu_seconds:.1f} | {self.peak_gb:.2f}"


def time_command(command: str) -> Timing:
    """Run `command` through a wrapper, since a direct child inherits this process's peak RSS."""
    with tempfile.NamedTemporaryFile("r") as usage_file:
        wrapper = (
            "import os, resource, sys; status = os.system(sys.argv[1]);"
            "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
            "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=open(sys.argv[2], 'w'));"
            "sys.exit(bool(status))"
        )
        start = time.perf_counter()
        subprocess.run([sys.executable, "-S", "-c", wrapper, command, usage_file.name], check=True)
        seconds = time.perf_counter() - start
        cpu_seconds, peak_kib = map(float, usage_file.read().split())
    return Timing(seconds, cpu_seconds, peak_kib * 1024 / 1e9)


def time_step(settings_file: Path, step: str) -> Timing:
    shutil.rmtree(settings_file.parent / "output", ignore_errors=True)
    os.sync()
    return time_command(
        shlex.join([sys.executable, "-c", MATERIALIZE_SCRIPT, str(settings_file), step])
    )


def remove_ebird_directory(settings_file: Path) -> Path:
    directory = settings_file.parent / "raw/ebird"
    shutil.rmtree(directory)
    return directory


def compare_scans(settings_file: Path, gigabytes: float, repeats: int) -> None:
    rng = np.random.default_rng(1)
    checklists = ebird_input.draw_checklist_tile(in_study=False, rng=rng)
    tile = ebird_input.encode_tile(
        ebird_input.draw_observation_tile(checklists, ROWS_PER_CHECKLIST, rng)
    )
    n_tiles = max(1, round(gigabytes * 1e9 / len(tile)))
    gawk_output = settings_file.parent / "gawk.txt"
    print(f"Scan of {n_tiles * len(tile) / 1e9:.1f} GB of synthetic observations\n")
    print("| Input | Program | Seconds | CPU seconds | Peak GB | Times faster |")
    print("| --- | --- | --- | --- | --- | --- |")
    for is_compressed in (False, True):
        directory = remove_ebird_directory(settings_file)
        ebird_input.write_text(directory / SAMPLING_FILE, ebird_input.encode_tile(checklists), 1)
        if is_compressed:
            path = (directory / OBSERVATION_FILE).with_suffix(".tar")
            ebird_input.write_tar_of_gz(path, tile, n_tiles)
            input_label, peer_label = (
                f"tar of gz, {path.stat().st_size / 1e9:.1f} GB",
                "`gzip -dc \\| gawk`",
            )
            command = f"tar -xOf {shlex.quote(str(path))} | gzip -dc | {GAWK_COMMAND}"
        else:
            ebird_input.write_text(path := directory / OBSERVATION_FILE, tile, n_tiles)
            input_label, peer_label = "text", "`gawk`"
            command = f"{GAWK_COMMAND} {shlex.quote(str(path))}"
        os.sync()
        warm_cache_command = f"cat {shlex.quote(str(path))} > /dev/null"
        birdint_timings, gawk_timings, duckdb_timings = [], [], []
        for _ in range(repeats):
            time_command(warm_cache_command)
            birdint_timings.append(time_step(settings_file, SCAN_STEP))
            time_command(warm_cache_command)
            gawk_timings.append(time_command(f"{command} > {shlex.quote(str(gawk_output))}"))
            if not is_compressed:
                arguments = [
                    "-c",
                    DUCKDB_SCRIPT,
                    str(path),
                    str(gawk_output.with_suffix(".parquet")),
                ]
                duckdb_timings.append(time_command(shlex.join([sys.executable, *arguments])))
        check_row_counts_match(gawk_output, settings_file.parent / "output/work/shared")
        birdint_median, gawk_median = (
            sorted(timings)[repeats // 2] for timings in (birdint_timings, gawk_timings)
        )
        speedup = gawk_median.seconds / birdint_median.seconds
        print(f"| {input_label} | {peer_label}, one species | {gawk_median} | |")
        print(f"| {input_label} | Birdint, all species | {birdint_median} | {speedup:.1f} |")
        if duckdb_timings:
            duckdb_median = sorted(duckdb_timings)[repeats // 2]
            speedup = gawk_median.seconds / duckdb_median.seconds
            print(f"| {input_label} | DuckDB, one species | {duckdb_median} | {speedup:.1f} |")


def check_row_counts_match(gawk_output: Path, table_directory: Path) -> None:
    with gawk_output.open(encoding="utf-8") as lines:
        rows = (line.split("\t") for line in lines)
        gawk_count = sum(row[16] in ("US", "CA") and row[30][5:7] in ("06", "07") for row in rows)
    scanned = duckdb.read_parquet(str(table_directory / "ebird_observation_rows.parquet"))
    birdint_count = len(scanned.filter(f"scientific_name = '{BOBWHITE.scientific_name}'"))
    if birdint_count != gawk_count:
        raise SystemExit(
            f"Row count mismatch: the scan kept {birdint_count}, gawk kept {gawk_count}."
        )


def time_data_stage(settings_file: Path, n_checklists: int) -> None:
    rng = np.random.default_rng(2)
    checklists = ebird_input.draw_checklist_tile(in_study=True, rng=rng)
    observations = ebird_input.draw_observation_tile(checklists, 0.5, rng)
    print("\nData stage for one species, from raw text to its subsampled counts and range\n")
    print("| Checklists, all in the study | Seconds | CPU seconds | Peak GB | Times as long |")
    print("| --- | --- | --- | --- | --- |")
    timings = []
    for size in (n_checklists // 10, n_checklists):
        n_tiles = max(1, size // len(checklists))
        directory = remove_ebird_directory(settings_file)
        ebird_input.write_text(
            directory / SAMPLING_FILE, ebird_input.encode_tile(checklists), n_tiles
        )
        ebird_input.write_text(
            directory / OBSERVATION_FILE, ebird_input.encode_tile(observations), n_tiles
        )
        timings.append(time_step(settings_file, DATA_STAGE_STEP))
        ratio = timings[-1].seconds / timings[0].seconds
        print(f"| {n_tiles * len(checklists):,} | {timings[-1]} | {ratio:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10, help="scan size; 0 skips the scan")
    parser.add_argument("--checklists", type=int, default=10_000_000, help="0 skips the data stage")
    parser.add_argument("--repeats", type=int, default=3, help="runs per scan; reports the median")
    parser.add_argument("--scratch", type=Path, help="directory for the temporary input files")
    options = parser.parse_args()
    if options.gigabytes and not shutil.which("gawk"):
        parser.error("gawk is not installed")
    with tempfile.TemporaryDirectory(dir=options.scratch) as directory:
        design = replace(PAPER_SCALE, species=(BOBWHITE,), checklists=1000, observers=100)
        settings_file = simulate_downloads(Path(directory), design)
        time_step(settings_file, SCAN_STEP)  # warm-up: compiles the scanner
        if options.gigabytes:
            compare_scans(settings_file, options.gigabytes, options.repeats)
        if options.checklists:
            time_data_stage(settings_file, options.checklists)


if __name__ == "__main__":
    main()
