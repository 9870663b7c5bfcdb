"""Writes synthetic eBird files of any size at disk speed, by repeating a tile with new ids."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip_threaded

from birdint_models.simulation.design import BOBWHITE
from birdint_models.simulation.ebird_files import OBSERVATION_COLUMNS, SAMPLING_COLUMNS

TILE_CHECKLISTS = 20_000
TILE_PLACEHOLDER = "@@@@"  # replaced by the tile index in ids and latitude decimals
N_SPECIES = 2000
# Approximates the global eBird file: 9% of checklists are in the study's months and countries.
COUNTRY_PROBABILITIES = {"US": 0.55, "CA": 0.08, "IN": 0.1, "ES": 0.09, "AU": 0.09, "BR": 0.09}
MONTH_PROBABILITIES = np.array([8, 8, 8, 12, 15, 8, 6, 7, 8, 7, 6, 7]) / 100
WORDS = ["north", "creek", "marsh", "trail", "county", "park", "lake", "étang", '"old"', "singing"]


def draw_checklist_tile(in_study: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Draw checklists from all countries and months or, if `in_study`, the US in June-July."""
    n_rows = TILE_CHECKLISTS

    def draw_integer_strings(low: int, high: int) -> pd.Series:
        return pd.Series(rng.integers(low, high, n_rows)).astype(str)

    def draw_phrases(n_words: int) -> pd.Series:
        return pd.Series([" ".join(words) for words in rng.choice(WORDS, (n_rows, n_words))])

    country = rng.choice(
        list(COUNTRY_PROBABILITIES), n_rows, p=list(COUNTRY_PROBABILITIES.values())
    )
    month = rng.choice(np.arange(1, 13), n_rows, p=MONTH_PROBABILITIES)
    if in_study:
        country, month = np.full(n_rows, "US"), rng.choice([6, 7], n_rows)
    state = country + ("-" + draw_integer_strings(10, 60))
    date = (
        draw_integer_strings(2010, 2020)
        + "-"
        + np.char.mod("%02d", month)
        + "-"
        + draw_integer_strings(10, 29)
    )
    is_traveling = rng.random(n_rows) < 0.6
    protocol = np.where(is_traveling, "Traveling", "Stationary")
    site = rng.integers(0, n_rows // 4, n_rows)
    return pd.DataFrame(
        {
            "LAST EDITED DATE": date
            + " 21:"
            + draw_integer_strings(10, 60)
            + ":07."
            + draw_integer_strings(0, 10**6),
            "COUNTRY": "United States",
            "COUNTRY CODE": country,
            "STATE": "State " + state,
            "STATE CODE": state,
            "COUNTY": draw_phrases(1),
            "COUNTY CODE": state + "-" + draw_integer_strings(100, 160),
            "BCR CODE": draw_integer_strings(1, 38),
            "LOCALITY": draw_phrases(5),
            "LOCALITY ID": "L" + draw_integer_strings(10**5, 10**7),
            "LOCALITY TYPE": "H",
            "LATITUDE": np.char.mod(f"%d.{TILE_PLACEHOLDER}512", rng.uniform(30, 48, n_rows))[site],
            "LONGITUDE": np.char.mod("%.7f", rng.uniform(-110, -80, n_rows))[site],
            "OBSERVATION DATE": date,
            "TIME OBSERVATIONS STARTED": draw_integer_strings(10, 20)
            + ":"
            + draw_integer_strings(10, 60)
            + ":00",
            "OBSERVER ID": "obsr" + draw_integer_strings(10**5, 3 * 10**5),
            "SAMPLING EVENT IDENTIFIER": np.char.mod(f"S{TILE_PLACEHOLDER}%05d", np.arange(n_rows)),
            "OBSERVATION TYPE": protocol,
            "PROTOCOL NAME": protocol,
            "PROTOCOL CODE": np.where(is_traveling, "P22", "P21"),
            "DURATION MINUTES": draw_integer_strings(5, 200),
            "EFFORT DISTANCE KM": (
                draw_integer_strings(0, 5) + "." + draw_integer_strings(0, 1000)
            ).where(is_traveling, ""),
            "NUMBER OBSERVERS": draw_integer_strings(1, 4),
            "ALL SPECIES REPORTED": "1",
            "GROUP IDENTIFIER": (f"G{TILE_PLACEHOLDER}" + draw_integer_strings(0, 900)).where(
                site % 10 == 0, ""
            ),
            "CHECKLIST COMMENTS": draw_phrases(14).where(rng.random(n_rows) < 0.25, ""),
        }
    )


def draw_observation_tile(
    checklists: pd.DataFrame, rows_per_checklist: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw rows in random order, the worst case for compression. Species 0 is the bobwhite."""
    n_rows = round(len(checklists) * rows_per_checklist)
    rows = checklists.iloc[rng.integers(0, len(checklists), n_rows)].reset_index(drop=True)
    frequencies = 1 / (np.arange(N_SPECIES) + 10)
    species_index = rng.choice(N_SPECIES, n_rows, p=frequencies / frequencies.sum())
    species = pd.Series(species_index).astype(str)
    return rows.assign(
        **{
            "GLOBAL UNIQUE IDENTIFIER": np.char.mod(
                f"URN:CornellLabOfOrnithology:EBIRD:OBS{TILE_PLACEHOLDER}%06d",
                rng.permutation(n_rows),
            ),
            "TAXONOMIC ORDER": species,
            "CATEGORY": "species",
            "TAXON CONCEPT ID": np.char.mod("avibase-%08X", species_index * 1_234_567),
            "COMMON NAME": ("Synthetic Warbler " + species).where(species_index > 0, BOBWHITE.name),
            "SCIENTIFIC NAME": ("Avis ficta " + species).where(
                species_index > 0, BOBWHITE.scientific_name
            ),
            "OBSERVATION COUNT": np.where(
                rng.random(n_rows) < 0.05, "X", rng.geometric(0.3, n_rows).astype(str)
            ),
            "HAS MEDIA": "0",
            "APPROVED": "1",
            "REVIEWED": "0",
        }
    )


def encode_tile(tile: pd.DataFrame) -> bytes:
    columns = OBSERVATION_COLUMNS if "COMMON NAME" in tile else SAMPLING_COLUMNS
    lines = [columns, *tile.reindex(columns=columns, fill_value="").to_numpy()]
    return "".join("\t".join([*line, "\n"]) for line in lines).encode()


def write_text(path: Path, tile: bytes, n_tiles: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(_repeat_tile(tile, n_tiles))


def write_tar_of_gz(path: Path, tile: bytes, n_tiles: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    gzip_path = path.with_suffix(".txt.gz")
    with igzip_threaded.open(gzip_path, "wb", compresslevel=2, threads=-1) as file:
        file.writelines(_repeat_tile(tile, n_tiles))
    with tarfile.open(path, "w") as tar:
        tar.add(gzip_path, gzip_path.name)
    gzip_path.unlink()


def _repeat_tile(tile: bytes, n_tiles: int) -> Iterator[memoryview]:
    header, body = tile.split(b"\n", 1)
    yield memoryview(header + b"\n")
    text = np.frombuffer(body, np.uint8).copy()
    placeholder_indices = np.flatnonzero(text == ord(TILE_PLACEHOLDER[0])).reshape(
        -1, len(TILE_PLACEHOLDER)
    )
    for tile_index in range(n_tiles):
        text[placeholder_indices] = list(
            f"{tile_index:04}"[::-1].encode()
        )  # reversed, to spread the latitudes
        yield text.data
