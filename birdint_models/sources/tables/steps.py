"""The visits and counts of the user's own surveys."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from birdint_models.engine.audit import FilterCount
from birdint_models.engine.manifests import compute_digest
from birdint_models.engine.step import BuildContext, Column, Input, PartitionContext, Step
from birdint_models.geography.grid import project_points
from birdint_models.inputs import BBS_RELEASE, CELL_SIZE, SPECIES_TAXONOMY, STRATA, STUDY_YEARS
from birdint_models.io.checksums import compute_signatures
from birdint_models.sources.bbs.species_list import SpeciesList
from birdint_models.sources.bbs.staging import POSITION, YEAR

if TYPE_CHECKING:
    from birdint_models.sources.tables.reader import SurveyTables

_cached_surveys: dict[str, dict[str, SurveyTables]] = {}  # one entry, by a digest of its inputs


def _identify_surveys(partition: PartitionContext) -> Mapping[str, object]:
    return {
        "survey_files": {
            name: (
                options.model_dump(exclude={"file", "visits", "credit"}),
                *map(compute_signatures, (options.file, options.visits)),
            )
            for name, options in partition.settings.surveys.items()
        }
    }


def read_surveys(partition: PartitionContext) -> dict[str, SurveyTables]:
    """Each survey in the settings, by name. A process parses the same files only once."""
    if not (settings := partition.settings).surveys:
        return {}
    from birdint_models.sources.tables.reader import read_survey

    digest = compute_digest([_identify_surveys(partition), BBS_RELEASE.read(partition)])
    if (surveys := _cached_surveys.get(digest)) is None:
        species_list = SpeciesList(settings.data.bbs)
        surveys = {name: read_survey(each, species_list) for name, each in settings.surveys.items()}
        _cached_surveys.clear()
        _cached_surveys[digest] = surveys
    return surveys


def has_surveys(partition: PartitionContext) -> bool:
    return bool(partition.settings.surveys)


def is_species_surveyed(partition: PartitionContext) -> bool:
    """A survey that never lists a species may not have looked for it, so gives it no zeros."""
    code = partition.species.aou_codes[0]
    return any((each.records["aou"] == code).any() for each in read_surveys(partition).values())


def _build_visits(build: BuildContext) -> None:
    import pandas as pd

    from birdint_models.geography.study_units import create_unit_locator

    settings, tables = build.partition.settings, []
    locate_units = create_unit_locator(settings)
    for name, survey in read_surveys(build.partition).items():
        visits, covariates = survey.visits, survey.covariates
        is_in_study = visits["year"].between(*settings.study.years)
        in_years = FilterCount("visits: in the study years", len(visits), is_in_study.sum())
        for filter_count in (*survey.filter_counts, in_years):
            build.record_filter(name, *filter_count)
        visits = visits.assign(
            source=name,
            cell_id=locate_units(*project_points(visits["longitude"], visits["latitude"])),
            covariates=[list(map(str, row)) for row in covariates.to_numpy(object)],
            has_implied_zeros=settings.surveys[name].zeros == "implied",
        )
        tables.append(visits[is_in_study].reset_index())
    build.write_frame(pd.concat(tables))


def _build_records(build: BuildContext) -> None:
    import pandas as pd

    surveys = read_surveys(build.partition).items()
    build.write_frame(pd.concat(each.records.assign(source=name) for name, each in surveys))


SURVEY_TABLES = Input(
    "survey_tables", "The files and options under `[surveys]`.", _identify_surveys, is_file=True
)
SURVEY_COVARIATES = Input(
    "survey_covariates",
    "The `covariates` of each survey under `[surveys]`.",
    lambda partition: {"names": {n: s.covariates for n, s in partition.settings.surveys.items()}},
)
SOURCE = Column("source", "varchar", "The survey's name in the settings")
VISIT_ID = Column("visit_id", "bigint", "The visit's first line in its file")
VISIT_COLUMNS = (
    SOURCE,
    VISIT_ID,
    Column("site", "varchar", "The site, in upper case"),
    Column("observer_id", "varchar", "The observer, in upper case; null if the file has none"),
    YEAR,
    Column("cell_id", "bigint", "The unit that holds the site"),
    Column("effort", "double", "From the survey's `effort` column; else 1", "effort > 0"),
    Column("covariates", "varchar[]", "Values of the survey's `covariates`, in their order"),
    *POSITION,
)

SURVEY_VISITS = Step(
    name="survey_visits",
    group="survey",
    description="One row per survey under `[surveys]` and visit in the study years.",
    columns=(
        *VISIT_COLUMNS,
        Column("has_implied_zeros", "boolean", "Whether a species without a row has a count of 0"),
    ),
    key=("source", "visit_id"),
    may_be_empty=True,
    inputs=(SURVEY_TABLES, BBS_RELEASE, STUDY_YEARS, CELL_SIZE, STRATA),
    applies=has_surveys,
    build=_build_visits,
)

SURVEY_RECORDS = Step(
    name="survey_records",
    group="survey",
    description="One row per count that a survey under `[surveys]` lists.",
    columns=(
        SOURCE,
        VISIT_ID,
        Column("aou", "integer", "The BBS's number for the species"),
        Column("count", "integer", "Birds; null if unknown", "coalesce(count, 0) >= 0"),
    ),
    key=(),
    may_be_empty=True,
    is_private=True,
    inputs=(SURVEY_TABLES, BBS_RELEASE),
    applies=has_surveys,
    build=_build_records,
)

SURVEY_ZERO_FILLED = Step(
    name="survey_zero_filled",
    group="survey",
    description="One row per visit of each survey that lists the species, with its count: null if "
    "unknown.",
    columns=(*VISIT_COLUMNS, Column("count", "integer", "Birds", "count >= 0")),
    key=SURVEY_VISITS.key,
    dependencies=(SURVEY_VISITS, SURVEY_RECORDS),
    per_species=True,
    may_be_empty=True,
    inputs=(SPECIES_TAXONOMY,),
    applies=is_species_surveyed,
)
