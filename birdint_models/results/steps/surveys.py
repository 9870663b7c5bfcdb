"""The step that checks each structured survey's trend against the BBS's."""

from birdint_models.engine.step import BuildContext, Column, PartitionContext
from birdint_models.errors import InputError
from birdint_models.model.steps import BBS_FIT, read_survey_data
from birdint_models.ranges.model_rows import MODEL_ROWS
from birdint_models.results.columns import CONVERGED
from birdint_models.results.steps.fits import declare_result_step, has_draws
from birdint_models.sources.tables.steps import SURVEY_COVARIATES

# eBird is left out: its own year effects keep its trend apart from the BBS's.
_COMPARED_ROWS = [step for name, step in MODEL_ROWS.items() if name not in ("bbs", "ebird")]


def _has_other_survey(partition: PartitionContext) -> bool:
    return any(step.applies(partition) for step in _COMPARED_ROWS)


def _build_survey_agreement(build: BuildContext) -> None:
    import pandas as pd

    from birdint_models.model.posterior import open_posterior
    from birdint_models.model.surveys import prepare
    from birdint_models.results.survey_agreement import compare_with_bbs

    if not has_draws(build, BBS_FIT):
        return build.write_empty()
    try:
        lattice, (_, *surveys) = prepare(
            read_survey_data(build), "joint", build.partition.settings.model
        )
    except InputError:  # the joint fit reports it
        return build.write_empty()
    with open_posterior(build.partition.get_path(BBS_FIT, ".nc")) as posterior:
        labels = {
            "species": build.partition.species.name,
            "converged": posterior.attrs["converged"],
        }
        rows = [labels | compare_with_bbs(survey, lattice, posterior) for survey in surveys]
    build.write_frame(pd.DataFrame(rows, columns=[column.name for column in build.step.columns]))


SURVEY_AGREEMENT = declare_result_step(
    "survey_agreement",
    "One row per species and survey, besides the BBS and eBird: its own trend, and the BBS-only "
    "model's in the same cells and years. They are null with too few repeated visits.",
    key=(Column("source", "varchar", "The survey"),),
    values=(
        Column("start_year", "integer", "The survey's first year among those of the BBS-only fit"),
        Column("end_year", "integer", "Its last such year"),
        Column(
            "survey_pct_per_year", "double", "The trend within the survey's sites and observers"
        ),
        Column("survey_q025", "double", "Lower end of its 95% interval"),
        Column("survey_q975", "double", "Upper end of its 95% interval"),
        Column("bbs_pct_per_year", "double", "The BBS-only trend, weighted as the survey's is"),
        Column("bbs_q025", "double", "Lower end of its 95% interval"),
        Column("bbs_q975", "double", "Upper end of its 95% interval"),
        Column("trends_conflict", "boolean", "The 95% interval of their difference excludes zero"),
        CONVERGED,
    ),
    dependencies=(BBS_FIT, *BBS_FIT.dependencies, *_COMPARED_ROWS),
    inputs=(*BBS_FIT.inputs, SURVEY_COVARIATES),
    applies=_has_other_survey,
    build=_build_survey_agreement,
)
