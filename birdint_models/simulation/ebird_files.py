"""Writes a realization's eBird data as a custom download in the 2025 layout."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from birdint_models.simulation.checklists import X_COUNT
from birdint_models.simulation.design import BACKGROUND_SPECIES, SpeciesDesign
from birdint_models.simulation.ebird_rows import build_observation_rows, build_sampling_rows
from birdint_models.simulation.realization import Realization

# An asterisk marks the columns that are absent from the sampling file.
COLUMN_LAYOUT = """
GLOBAL UNIQUE IDENTIFIER*, LAST EDITED DATE, TAXONOMIC ORDER*, CATEGORY*, TAXON CONCEPT ID*,
COMMON NAME*, SCIENTIFIC NAME*, SUBSPECIES COMMON NAME*, SUBSPECIES SCIENTIFIC NAME*, EXOTIC CODE*,
OBSERVATION COUNT*, BREEDING CODE*, BREEDING CATEGORY*, BEHAVIOR CODE*, AGE/SEX*, COUNTRY,
COUNTRY CODE, STATE, STATE CODE, COUNTY, COUNTY CODE, IBA CODE, BCR CODE, USFWS CODE, ATLAS BLOCK,
LOCALITY, LOCALITY ID, LOCALITY TYPE, LATITUDE, LONGITUDE, OBSERVATION DATE,
TIME OBSERVATIONS STARTED, OBSERVER ID, OBSERVER ORCID ID, SAMPLING EVENT IDENTIFIER,
OBSERVATION TYPE, PROTOCOL NAME, PROTOCOL CODE, PROJECT NAMES, PROJECT IDENTIFIERS,
DURATION MINUTES, EFFORT DISTANCE KM, EFFORT AREA HA, NUMBER OBSERVERS, ALL SPECIES REPORTED,
GROUP IDENTIFIER, HAS MEDIA*, APPROVED*, REVIEWED*, REASON*, CHECKLIST COMMENTS, SPECIES COMMENTS*
"""
MARKED_COLUMNS = [name.strip() for name in COLUMN_LAYOUT.split(",")]
OBSERVATION_COLUMNS = [name.rstrip("*") for name in MARKED_COLUMNS]
SAMPLING_COLUMNS = [name for name in MARKED_COLUMNS if not name.endswith("*")]
BATCH_ROWS = 100_000
CLOCK_TIMES = pa.array([f"{minute // 60:02d}:{minute % 60:02d}:00" for minute in range(1440)])

Fields = Mapping[str, pa.Array | str]


def write_ebird(directory: Path, realization: Realization) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    rows, rng = build_sampling_rows(realization), realization.design.create_rng("subspecies")
    stem = f"ebd_US_smp_relDec-{max(2025, realization.design.years[1])}"
    species_by_name = {
        species.name: species for species in (BACKGROUND_SPECIES, *realization.design.species)
    }
    observations = (
        {**_build_checklist_fields(batch), **_build_species_fields(batch, species)}
        for species in species_by_name.values()
        for batch in _iterate_batches(build_observation_rows(rows, species.name, rng))
    )
    with zipfile.ZipFile(
        directory / f"{stem}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        with archive.open(f"{stem}.txt", "w", force_zip64=True) as stream:
            _write_lines(stream, OBSERVATION_COLUMNS, observations)
        with archive.open(f"{stem}_sampling.txt", "w", force_zip64=True) as stream:
            _write_lines(
                stream, SAMPLING_COLUMNS, map(_build_checklist_fields, _iterate_batches(rows))
            )
        archive.writestr("terms_of_use.txt", "Simulated by Birdint. These are not eBird records.\n")


def _iterate_batches(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (rows.iloc[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))


def _write_lines(stream: IO[bytes], columns: list[str], batches: Iterator[Fields]) -> None:
    """Write eBird's format: tab-separated, unquoted, with a trailing tab on each line."""
    stream.write("\t".join([*columns, "\n"]).encode())
    for fields in batches:
        values = [fields.get(name, "") for name in columns]
        lines = pc.binary_join_element_wise(*values, "\n", "\t", null_handling="replace")
        stream.write("".join(lines.to_pylist()).encode())


def _convert_to_strings(values: pd.Series | np.ndarray, prefix: str = "") -> pa.Array:
    """Cast `values` to strings and prepend `prefix`, preserving nulls."""
    return pc.binary_join_element_wise(
        prefix, pa.array(values, from_pandas=True).cast("string"), ""
    )


def _build_checklist_fields(rows: pd.DataFrame) -> Fields:
    june_start = (rows["year"].to_numpy() - 1970).astype("datetime64[Y]") + np.timedelta64(5, "M")
    date = _convert_to_strings(
        june_start.astype("datetime64[D]") + rows["days_from_june"].to_numpy("timedelta64[D]")
    )
    protocol = np.select([rows["is_incidental"], rows["is_stationary"]], [0, 1], 2)
    protocol_name = pa.array(["Incidental", "Stationary", "Traveling"]).take(protocol)
    return {
        "LAST EDITED DATE": pc.binary_join_element_wise(date, "23:59:00.123456", " "),
        "COUNTRY": "United States",
        "COUNTRY CODE": "US",
        "STATE": "Kansas",
        "STATE CODE": "US-KS",
        "BCR CODE": _convert_to_strings(rows["bcr"]),
        "LOCALITY": _convert_to_strings(rows["site"], "Étang simulé "),
        "LOCALITY ID": _convert_to_strings(rows["site"], "L"),
        "LOCALITY TYPE": "H",
        "LATITUDE": _convert_to_strings(rows["latitude"]),
        "LONGITUDE": _convert_to_strings(rows["longitude"]),
        "OBSERVATION DATE": date,
        "TIME OBSERVATIONS STARTED": CLOCK_TIMES.take(pa.array(rows["clock_minutes"])),
        "OBSERVER ID": _convert_to_strings(rows["observer_id"], "obsr"),
        "SAMPLING EVENT IDENTIFIER": _convert_to_strings(rows["number"], "S"),
        "OBSERVATION TYPE": protocol_name,
        "PROTOCOL NAME": protocol_name,
        "PROTOCOL CODE": _convert_to_strings(20 + protocol, "P"),
        "DURATION MINUTES": _convert_to_strings(rows["duration_min"]),
        "EFFORT DISTANCE KM": _convert_to_strings(rows["distance_km"].where(protocol == 2)),
        "NUMBER OBSERVERS": _convert_to_strings(rows["n_observers"]),
        "ALL SPECIES REPORTED": _convert_to_strings(rows["is_complete"].astype(int)),
        "GROUP IDENTIFIER": _convert_to_strings(rows["group"], "G"),
        "CHECKLIST COMMENTS": pc.if_else(pa.array(rows["number"] % 14 == 0), '"2 in of rain', ""),
    }


def _build_species_fields(rows: pd.DataFrame, species: SpeciesDesign) -> Fields:
    is_subspecies = pa.array(rows["is_subspecies"])
    record_id = (2 * rows["number"] + rows["is_subspecies"]) * 100_000 + species.aou
    return {
        "GLOBAL UNIQUE IDENTIFIER": _convert_to_strings(
            record_id, "URN:CornellLabOfOrnithology:EBIRD:OBS"
        ),
        "TAXONOMIC ORDER": str(species.aou),
        "CATEGORY": pc.if_else(is_subspecies, "issf", "species"),
        "TAXON CONCEPT ID": _convert_to_strings(
            2 * species.aou + rows["is_subspecies"], "avibase-"
        ),
        "COMMON NAME": species.name,
        "SCIENTIFIC NAME": species.scientific_name,
        "SUBSPECIES COMMON NAME": pc.if_else(is_subspecies, f"{species.name} (Simulated)", ""),
        "SUBSPECIES SCIENTIFIC NAME": pc.if_else(
            is_subspecies, f"{species.scientific_name} simulatus", ""
        ),
        "OBSERVATION COUNT": _convert_to_strings(
            rows["count"].where(rows["count"] != X_COUNT)
        ).fill_null("X"),
        "HAS MEDIA": "0",
        "APPROVED": "1",
        "REVIEWED": "0",
    }
