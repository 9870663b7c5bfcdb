"""The raw files and groups of settings that steps read. Each is a source asset in Dagster."""

from collections.abc import Mapping
from pathlib import Path

from birdint_models.engine.step import Input, PartitionContext
from birdint_models.geography.regions import compute_region_signatures
from birdint_models.io.checksums import compute_signatures
from birdint_models.settings import PolygonSettings


def _read_other_surveys(partition: PartitionContext) -> Mapping[str, object]:
    data = partition.settings.data
    return {"sgs_file": compute_signatures(data.sgs), "sgs_columns": data.sgs_columns}


def _read_bcr_polygons(partition: PartitionContext) -> Mapping[str, object]:
    data = partition.settings.data
    return {
        "bcr_file": (
            compute_region_signatures(data.regions),
            data.region_column,
            data.regions_layer,
        )
    }


def _identify_polygons(polygons: PolygonSettings | None) -> object:
    return polygons and (compute_region_signatures(polygons.file), polygons.column, polygons.layer)


def _read_trend_polygons(partition: PartitionContext) -> Mapping[str, object]:
    regions, states = partition.settings.trends.regions, partition.settings.data.states
    return {
        "polygons": {name: _identify_polygons(polygons) for name, polygons in regions.items()},
        "states_file": states and compute_region_signatures(states),
    }


def _read_study_area(partition: PartitionContext) -> Mapping[str, object]:
    area, states = partition.settings.study.area, partition.settings.data.states
    if isinstance(area, Path):
        return {"area": compute_region_signatures(area)}
    return {"area": area and (area, states and compute_region_signatures(states))}


def _read_strata(partition: PartitionContext) -> Mapping[str, object]:
    settings = partition.settings
    if settings.study.strata is None:
        return {"strata": None}
    strata = _identify_polygons(settings.study.strata)
    return {"strata": (strata, _read_study_area(partition), settings.ranges.max_snap_km)}


def _read_species_taxonomy(partition: PartitionContext) -> Mapping[str, object]:
    species = partition.species
    names = species.scientific_name, species.ebird_names, species.separately_listed
    return {"aou_codes": list(species.aou_codes), "names": names}


def _read_species_range(partition: PartitionContext) -> Mapping[str, object]:
    return {
        "use_sgs": partition.species.use_sgs,
        "include_bcrs": list(partition.species.include_bcrs),
        "exclude_bcrs": list(partition.species.exclude_bcrs),
    }


def _read_model_options(partition: PartitionContext, for_ebird: bool) -> Mapping[str, object]:
    options = partition.settings.model.dump_equations()
    options |= {f"prior_{name}": prior for name, prior in options.pop("priors").items()}
    return {name: value for name, value in options.items() if ("ebird" in name) == for_ebird}


def _read_subsampling(partition: PartitionContext) -> Mapping[str, object]:
    subsampling = partition.settings.model.subsampling
    seed = 0 if subsampling == "none" else partition.settings.sampler.seed
    return {"subsampling": subsampling, "seed": seed}


BBS_RELEASE = Input(
    "bbs_release",
    "The files under `data.bbs`.",
    lambda partition: {"bbs_files": compute_signatures(partition.settings.data.bbs)},
    is_file=True,
)
EBIRD_DOWNLOAD = Input(
    "ebird_download",
    "The files under `data.ebird`.",
    lambda partition: {"ebird_files": compute_signatures(partition.settings.data.ebird)},
    is_file=True,
)
OTHER_SURVEYS = Input("other_surveys", "The table `data.sgs`.", _read_other_surveys, is_file=True)
BCR_POLYGONS = Input("bcr_polygons", "The file `data.regions`.", _read_bcr_polygons, is_file=True)
TREND_POLYGONS = Input(
    "trend_polygons",
    "`data.states`, and the files under `[trends.regions]`.",
    _read_trend_polygons,
    is_file=True,
)
STUDY_AREA = Input("study_area", "`study.area`.", _read_study_area, is_file=True)
STRATA = Input("strata", "`study.strata`, within the study area.", _read_strata, is_file=True)

STUDY_YEARS = Input(
    "study_years",
    "`study.years`.",
    lambda partition: dict(
        zip(("first_year", "last_year"), partition.settings.study.years, strict=True)
    ),
)
CELL_SIZE = Input(
    "cell_size",
    "`study.cell_size_m`.",
    lambda partition: {"cell_size_m": partition.settings.study.cell_size_m},
)
BBS_FILTERS = Input(
    "bbs_filters",
    "`data.bbs_states_without_counts` and `model.drop_water_routes`.",
    lambda partition: {
        "states_without_counts": partition.settings.data.bbs_states_without_counts,
        "drop_water_routes": partition.settings.model.drop_water_routes,
    },
)
EBIRD_FILTERS = Input(
    "ebird_filters",
    "`drop_bbs_stops`, `drop_escapees` and `drop_unapproved` under `[model]`.",
    lambda partition: partition.settings.model.model_dump(
        include={"drop_bbs_stops", "drop_escapees", "drop_unapproved"}
    ),
)
SUBSAMPLING = Input("subsampling", "`model.subsampling`, and its seed.", _read_subsampling)
RANGE_RULES = Input(
    "range_rules", "`[ranges]`.", lambda partition: partition.settings.ranges.model_dump()
)
MODEL_OPTIONS = Input(
    "model_options",
    "The choices under `[model]` that both models share.",
    lambda partition: _read_model_options(partition, for_ebird=False),
)
EBIRD_TERMS = Input(
    "ebird_terms",
    "eBird's own terms and the priors of its parameters, under `[model]`.",
    lambda partition: _read_model_options(partition, for_ebird=True),
)
SAMPLER_OPTIONS = Input(
    "sampler_options",
    "`[sampler]`.",
    lambda partition: {"sampler": partition.settings.sampler.model_dump()},
)
CHECK_OPTIONS = Input(
    "check_options", "`[checks]`.", lambda partition: partition.settings.checks.model_dump()
)
TREND_PERIODS = Input(
    "trend_periods",
    "`trends.periods`.",
    lambda partition: {"periods": partition.settings.trends.periods},
)

SPECIES_TAXONOMY = Input(
    "species_taxonomy",
    "The species' codes and names, and its `ebird_name`.",
    _read_species_taxonomy,
    per_species=True,
)
SPECIES_RANGE_OPTIONS = Input(
    "species_range_options",
    "The species' `use_sgs`, `include_bcrs` and `exclude_bcrs`.",
    _read_species_range,
    per_species=True,
)
SPECIES_GENERATION = Input(
    "species_generation",
    "The species' `generation_years`, and the table `data.generations`.",
    lambda partition: {
        "generation_years": partition.species.generation_years,
        "generations_file": compute_signatures(partition.settings.data.generations),
    },
    per_species=True,
)
SPECIES_FLOCKING = Input(
    "species_flocking",
    "The species' `flocking`.",
    lambda partition: {"flocking": partition.species.flocking},
    per_species=True,
)
