"""The user's own surveys: any number of tables of counts."""

import difflib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from birdint_models.engine.step import PartitionContext
from birdint_models.errors import InputError
from birdint_models.io.table_reader import normalize_name
from birdint_models.settings import Settings
from birdint_models.sources.bbs.species_list import resolve_species
from birdint_models.sources.survey import SurveySource
from birdint_models.sources.tables.steps import (
    SURVEY_VISITS,
    SURVEY_ZERO_FILLED,
    is_species_surveyed,
    read_surveys,
)

if TYPE_CHECKING:
    from birdint_models.sources.tables.reader import SurveyTables

MAX_LISTED_NAMES = 8
MISSPELLING_SIMILARITY = 0.9


def check_surveys(settings: Settings) -> list[str]:
    surveys = read_surveys(PartitionContext(settings))
    return [line for name in surveys for line in _check_survey(settings, name, surveys[name])]


def _check_survey(settings: Settings, name: str, survey: SurveyTables) -> Iterator[str]:
    options, visits, records = settings.surveys[name], survey.visits, survey.records
    if not (n_visits := visits["year"].between(*settings.study.years).sum()):
        raise InputError(
            f"{options.file}: its visits are from {visits['year'].min()} to "
            f"{visits['year'].max()}, outside study.years {list(settings.study.years)}."
        )
    listed = []
    for species in resolve_species(settings):
        counts = records[records["aou"] == species.aou_codes[0]].groupby("visit_id")["count"].sum()
        has_every_visit = len(counts) == len(visits) or options.zeros == "written"
        if len(counts) and has_every_visit and counts.min() == 1:
            raise InputError(
                f"{options.file}: {species.name} has no zeros, so the visits that missed it seem "
                "to be absent. Add them with a count of 0, or list all visits in a file `visits`."
            )
        names = [normalize_name(each) for each in (species.name, species.scientific_name)]
        for label in survey.unknown_species:
            if difflib.get_close_matches(normalize_name(label), names, 1, MISSPELLING_SIMILARITY):
                raise InputError(
                    f"{options.file}: {label!r} seems to be {species.name}, and would become a "
                    "false zero. Correct it, or add it to `species_names`."
                )
        listed += [species.name] * (len(counts) > 0)
    unknown = _join_names(survey.unknown_species)
    if not listed:
        raise InputError(
            f"{options.file}: no species of the study is listed. "
            + f"These names are not in the BBS's list: {unknown}. " * bool(unknown)
            + "Give the BBS's names for yours under `species_names`."
        )
    yield (
        f"Survey {name}: {n_visits:,} of {len(visits):,} visits are in the study years, at "
        f"{visits['site'].nunique():,} sites; used for {_join_names(listed)}"
    )
    if survey.unused_headings:
        yield f"Survey {name}: columns not used: {', '.join(survey.unused_headings)}"
    if unknown:
        yield f"Survey {name}: names not in the BBS's list: {unknown}"


def _join_names(names: list[str]) -> str:
    n_unlisted = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + f" and {n_unlisted:,} more" * (n_unlisted > 0)


OWN_SURVEYS = SurveySource(
    name="survey",
    full_name="survey",
    list_credits=lambda settings: {
        name: options.credit or f"The survey {name}: supplied by the authors of this study."
        for name, options in settings.surveys.items()
    },
    protocol=None,
    list_paths=lambda settings: [
        path for each in settings.surveys.values() for path in (each.file, each.visits) if path
    ],
    check_inputs=check_surveys,
    steps=(),
    visits=SURVEY_VISITS,
    counts=SURVEY_ZERO_FILLED,
    counts_description="One row per species and visit of a survey under `[surveys]` that is given "
    "to the model, zeros included.",
    applies=is_species_surveyed,
)
