"""The season and effort limits of checklists, and the months that a scan keeps."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from birdint_models.engine.manifests import compute_digest
from birdint_models.engine.step import Input, PartitionContext
from birdint_models.inputs import EBIRD_DOWNLOAD
from birdint_models.io.files import write_atomically
from birdint_models.seasons import list_season_days
from birdint_models.settings import EbirdSettings, Settings

EFFORT_LIMITS = ("max_duration_min", "max_distance_km", "max_observers")
DEFAULT_MONTHS = (6, 7)  # are always scanned


def combine_limits(limits: Iterable[EbirdSettings]) -> dict[str, object]:
    """SQL parameters that pass every checklist that one of `limits` passes."""
    limits = list(limits)
    days = sorted({day for each in limits for day in list_season_days(each.season)})
    efforts = {name: max(getattr(each, name) for each in limits) for name in EFFORT_LIMITS}
    return {"season_days": days, **efforts}


def list_season_months(settings: Settings) -> list[int]:
    seasons = (limits.season for limits in settings.list_ebird_limits())
    return sorted({day // 100 for season in seasons for day in list_season_days(season)})


def list_scan_months(partition: PartitionContext) -> list[int]:
    """The last scan's, if they suffice and the files are the same, so that it is reused."""
    months = {*DEFAULT_MONTHS, *list_season_months(partition.settings)}
    with suppress(FileNotFoundError, ValueError, TypeError):
        digest, stored_months = json.loads(_get_record_path(partition).read_bytes())
        if months <= set(stored_months) and digest == _compute_download_digest(partition):
            return stored_months
    return sorted(months)


def record_scan_months(partition: PartitionContext) -> None:
    record = _compute_download_digest(partition), list_scan_months(partition)
    with write_atomically(_get_record_path(partition)) as temporary_path:
        temporary_path.write_text(json.dumps(record))


def _get_record_path(partition: PartitionContext) -> Path:
    return partition.work_directory / "shared" / "ebird_scan_months.json"


def _compute_download_digest(partition: PartitionContext) -> str:
    return compute_digest(EBIRD_DOWNLOAD.read(partition))


def _read_species_limits(partition: PartitionContext) -> Mapping[str, object]:
    overrides = dict(partition.species.ebird_limits)
    return combine_limits([partition.settings.ebird.model_copy(update=overrides)])


SCAN_MONTHS = Input(
    "ebird_scan_months",
    "June, July, and the other months of any eBird `season`.",
    lambda partition: {"scan_months": list_scan_months(partition)},
)
SEASON_MONTHS = Input(
    "ebird_season_months",
    "The months of any eBird `season`.",
    lambda partition: {"season_months": list_season_months(partition.settings)},
)
STUDY_LIMITS = Input(
    "ebird_limits",
    "`[ebird]`, widened to include each species' own limits.",
    lambda partition: combine_limits(partition.settings.list_ebird_limits()),
)
SPECIES_LIMITS = Input(
    "species_ebird_limits",
    "The species' eBird season and effort limits.",
    _read_species_limits,
    per_species=True,
)
