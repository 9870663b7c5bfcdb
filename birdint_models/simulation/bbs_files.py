"""Writes a realization's BBS data in the layout of the 2024 release."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from birdint_models.simulation.design import BACKGROUND_SPECIES, SpeciesDesign
from birdint_models.simulation.realization import Realization

# Real state numbers and file stems, assigned to consecutive ranges of `route_id`.
STATES = {
    17: "Colorad", 36: "Iowa", 38: "Kansas", 52: "Missour",
    54: "Nebrask", 67: "Oklahom", 81: "SDakota", 83: "Texas",
}  # fmt: skip
UNACCEPTABLE_RUN_COUNT_OFFSET = 100  # makes a filter failure visible in the counts


def write_bbs(directory: Path, realization: Realization) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    runs, design = realization.bbs_runs, realization.design
    state_index, route = np.divmod(runs["route_id"], max(60, -(-design.routes // len(STATES))))
    route_keys = pd.DataFrame(
        {"CountryNum": 840, "StateNum": np.array(list(STATES))[state_index], "Route": route + 1}
    )
    run_keys = route_keys.assign(
        Route=route_keys["Route"].astype("str").str.zfill(3), RPID=101, Year=runs["year"]
    )
    run_keys.insert(0, "RouteDataID", 6_000_000 + runs.index)
    count_offset = UNACCEPTABLE_RUN_COUNT_OFFSET * ~runs["is_acceptable"].to_numpy()
    totals = {
        species: realization.draw_bbs_counts(species) + count_offset for species in design.species
    }
    rng = design.create_rng("bbs files")
    totals.setdefault(BACKGROUND_SPECIES, 1 + rng.poisson(15, len(runs)))
    counts = pd.concat(
        _build_count_table(run_keys, species, total, rng) for species, total in totals.items()
    ).sort_values(["RouteDataID", "AOU"])
    weather = _build_weather_table(run_keys, runs, np.count_nonzero(list(totals.values()), axis=0))

    (directory / "Routes.csv").write_text(
        _format_csv(_build_route_table(route_keys, runs)), "latin-1", newline=""
    )
    (directory / "Weather.csv").write_text(_format_csv(weather), "latin-1", newline="")
    (directory / "SpeciesList.csv").write_text(
        _format_csv(_build_species_table(list(totals))), "utf-8-sig", newline=""
    )
    with zipfile.ZipFile(directory / "States.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for state, rows in counts.groupby("StateNum"):
            archive.writestr(f"States/{STATES[state]}.csv", _format_csv(rows))


def _format_csv(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, lineterminator="\r\n")


def _build_count_table(
    run_keys: pd.DataFrame, species: SpeciesDesign, total: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    stop_counts = rng.multinomial(total[total > 0], np.full(50, 1 / 50))
    ten_stop_totals = stop_counts.reshape(-1, 5, 10).sum(axis=2)
    return run_keys[total > 0].assign(
        AOU=f"{species.aou:05d}",
        **{f"Count{10 * (segment + 1)}": ten_stop_totals[:, segment] for segment in range(5)},
        StopTotal=(stop_counts > 0).sum(axis=1),
        SpeciesTotal=stop_counts.sum(axis=1),
    )


def _build_route_table(route_keys: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    return route_keys.assign(
        RouteName="SIMULÉE " + runs["route_id"].astype("str"),
        Active=1,
        Latitude=runs["latitude"],
        Longitude=runs["longitude"],
        Stratum=runs["bcr"],
        BCR=runs["bcr"],
        RouteTypeID=1,
        RouteTypeDetailID=1,
    ).drop_duplicates()


def _build_weather_table(
    run_keys: pd.DataFrame, runs: pd.DataFrame, n_species: np.ndarray
) -> pd.DataFrame:
    quality = runs["is_acceptable"].astype(int)
    return run_keys.assign(
        Month="6   ",
        Day=runs["day"].astype("str").str.ljust(4),
        ObsN=runs["observer_id"].astype("str").str.rjust(14),
        TotalSpp=n_species,
        StartTemp="60  ",
        EndTemp="75  ",
        TempScale="F",
        StartWind=1,
        EndWind=2,
        StartSky=0,
        EndSky=1,
        StartTime="0530",
        EndTime="0945",
        Assistant="0   ",
        QualityCurrentID=quality,
        RunType=quality,
    )


def _build_species_table(species_designs: list[SpeciesDesign]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Seq": sequence,
            "AOU": species.aou,
            "English_Common_Name": species.name,
            "French_Common_Name": "Espèce simulée",
            "Order": "Simulated",
            "Family": "Simulated",
            "Genus": species.scientific_name.split()[0],
            "Species": species.scientific_name.split()[1],
        }
        for sequence, species in enumerate(species_designs, start=1)
    )
