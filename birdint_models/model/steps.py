"""The steps that fit models."""

import re
import uuid
import warnings
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

from birdint_models.engine.step import SPECIES, BuildContext, Column, Step
from birdint_models.errors import InputError, InsufficientDataError
from birdint_models.inputs import (
    CELL_SIZE,
    EBIRD_TERMS,
    MODEL_OPTIONS,
    SAMPLER_OPTIONS,
    SPECIES_FLOCKING,
    STUDY_YEARS,
)
from birdint_models.ranges.covariates import COVARIATE_TERMS, UNIT_COVARIATES
from birdint_models.ranges.ebird_subsampling import EBIRD_MODEL_ROWS
from birdint_models.ranges.model_rows import BBS_COUNTS, MODEL_ROWS
from birdint_models.ranges.steps import RANGE_BCR_CELLS, RANGE_CELLS
from birdint_models.sources.tables.declaration import OWN_SURVEYS
from birdint_models.sources.tables.steps import SURVEY_COVARIATES

if TYPE_CHECKING:
    import pandas as pd

    from birdint_models.model.data import CountSurvey, SurveyData
    from birdint_models.settings import ModelSettings

EFFORT_COLUMN = "effort of the visit"  # since a covariate may be named `effort`
MODEL = Column("model", "varchar", "bbs or joint")
_FIT_COLUMNS = (
    SPECIES,
    MODEL,
    Column("status", "varchar", "converged, not converged, too few data or failed"),
    Column("message", "varchar", "Why, unless the fit converged"),
    Column("max_r_hat", "double", "Highest R-hat of any stored variable or the range index"),
    Column("min_ess_bulk", "double", "Lowest bulk effective sample size of those"),
    Column("min_ess_tail", "double", "Lowest tail effective sample size of those"),
    Column("divergences", "integer", "Draws whose trajectory diverged"),
    Column("draws", "integer", "Draws kept, over all chains"),
    Column("seconds", "double", "Whole time, with compilation and warm-up"),
    Column("backend", "varchar", "The sampler that ran: `birdint` or `numpyro`"),
    Column("converged", "boolean", "Whether the fit meets the convergence rule"),
    Column("fit_id", "varchar", "Unique to this posterior"),
)


def read_survey_data(build: BuildContext) -> SurveyData:
    from birdint_models.model.data import Covariate, SurveyData

    partition = build.partition
    tables = {n: build.read_table(step) for n, step in MODEL_ROWS.items() if _is_used(step, build)}
    own_rows, values = tables.pop(OWN_SURVEYS.name, None), build.read_table(UNIT_COVARIATES)
    others = {} if own_rows is None else _split_own_surveys(build, own_rows)
    tables |= {name: survey.rows for name, survey in others.items()}
    data = SurveyData(
        cells=build.read_table(RANGE_CELLS),
        bbs=tables["bbs"],
        years=partition.settings.study.years,
        cell_size_m=partition.settings.study.cell_size_m,
        flocking=partition.species.flocking,
        bcr_shares=build.read_table(RANGE_BCR_CELLS),
        allow_no_zeros=True,  # the steps upstream have zero-filled
        other_surveys=others,
        covariates={
            name: Covariate(values[values["covariate"] == name], options.on)
            for name, options in partition.settings.covariates.items()
        },
    )
    return data.replace_surveys(tables)


def _split_own_surveys(build: BuildContext, table: pd.DataFrame) -> dict[str, CountSurvey]:
    import pandas as pd

    from birdint_models.model.data import CountSurvey

    surveys = {}
    for name, rows in table.groupby("source"):
        covariates = build.partition.settings.surveys[name].covariates
        values = pd.DataFrame(rows["covariates"].tolist(), rows.index, list(covariates))
        for column in covariates:
            with suppress(ValueError):  # categories stay text
                values[column] = pd.to_numeric(values[column])
        rows = rows[["site", "observer_id", "year", "cell_id", "count", "effort"]].dropna(axis=1)
        rows = rows.rename(columns={"effort": EFFORT_COLUMN}).assign(**values)
        surveys[name] = CountSurvey(rows, EFFORT_COLUMN, covariates)
    return surveys


def select_model_options(build: BuildContext, data: SurveyData) -> ModelSettings:
    """Without the priors of the user's surveys that this fit lacks."""
    settings = build.partition.settings
    absent = "|".join(map(re.escape, settings.surveys.keys() - data.other_surveys.keys()))
    pattern = re.compile(rf"((sd|variance|omega|power)_)?({absent})_(?!on_)")
    priors = {n: p for n, p in settings.model.priors.items() if not (absent and pattern.match(n))}
    return settings.model.model_copy(update={"priors": priors})


def _is_used(rows: Step, build: BuildContext) -> bool:
    return rows in build.step.dependencies and rows.applies(build.partition)


def _build_fit(build: BuildContext, model: Literal["bbs", "joint"]) -> None:
    import pandas as pd

    from birdint_models.model.fitting import ConvergenceWarning, fit
    from birdint_models.model.posterior import save_posterior

    partition, settings = build.partition, build.partition.settings
    path, checkpoint = (
        partition.get_path(build.step, ".nc"),
        partition.get_path(build.step, ".checkpoint"),
    )
    row: dict[str, object] = dict.fromkeys(column.name for column in _FIT_COLUMNS)
    row |= {"species": partition.species.name, "model": model, "converged": False}
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            data = read_survey_data(build)
            posterior = fit(
                data,
                model,
                select_model_options(build, data),
                settings.sampler,
                log=build.log,
                checkpoint=checkpoint,
                fingerprint=build.fingerprint,
            )
    except OSError:
        raise
    except Exception as error:  # One species' failure must not stop the others.
        status = "too few data" if isinstance(error, InsufficientDataError) else "failed"
        message = str(error) if isinstance(error, InputError) else repr(error)
        build.log.warning("%s", message, exc_info=not isinstance(error, InputError))
        row |= {"status": status, "message": message}
        path.unlink(missing_ok=True)
    else:
        attributes = posterior.attrs
        attributes |= {"species": partition.species.name, "fit_id": uuid.uuid4().hex}
        save_posterior(posterior, path)
        _audit_fitted_years(build, *posterior["posterior"].dataset["year"].values[[0, -1]])
        for name, survey in data.other_surveys.items():
            n_fitted = len(survey.rows) * (name in posterior["predictive_checks"].indexes["source"])
            build.record_filter(
                name, "the survey has a detection there", len(survey.rows), n_fitted
            )
        row |= {name: attributes[name] for name in row if name in attributes}
        row |= {
            "status": "converged" if attributes["converged"] else "not converged",
            "message": attributes["problems"] or None,
            "draws": posterior["sample_stats"]["diverging"].size,
        }
        build.log.info(
            "The %s fit ended after %.0f s: %s", model, attributes["seconds"], row["status"]
        )
    build.write_frame(pd.DataFrame([row]))
    checkpoint.unlink(missing_ok=True)


def _audit_fitted_years(build: BuildContext, first_year: int, last_year: int) -> None:
    if _is_used(EBIRD_MODEL_ROWS, build):
        years = build.connection.table(EBIRD_MODEL_ROWS.name).select("year").df()["year"]
        n_fitted = years.between(first_year, last_year).sum()
        build.record_filter(
            "ebird", "checklists: in the years that have a trend", len(years), n_fitted
        )


BBS_FIT = Step(
    "bbs_fit",
    "models",
    "One row: how the BBS-only fit ended. Its posterior is saved beside it.",
    _FIT_COLUMNS,
    key=("species", "model"),
    dependencies=(RANGE_CELLS, RANGE_BCR_CELLS, UNIT_COVARIATES, BBS_COUNTS),
    per_species=True,
    inputs=(STUDY_YEARS, CELL_SIZE, MODEL_OPTIONS, COVARIATE_TERMS, SAMPLER_OPTIONS),
    build=partial(_build_fit, model="bbs"),
    retry_if="status = 'failed'",
)

JOINT_FIT = Step(
    "joint_fit",
    "models",
    "One row: how the fit to all sources ended. Its posterior is saved beside it.",
    _FIT_COLUMNS,
    key=("species", "model"),
    dependencies=(RANGE_CELLS, RANGE_BCR_CELLS, UNIT_COVARIATES, *MODEL_ROWS.values()),
    per_species=True,
    inputs=(*BBS_FIT.inputs, EBIRD_TERMS, SPECIES_FLOCKING, SURVEY_COVARIATES),
    applies=lambda partition: sum(step.applies(partition) for step in MODEL_ROWS.values()) > 1,
    build=partial(_build_fit, model="joint"),
    retry_if="status = 'failed'",
)
