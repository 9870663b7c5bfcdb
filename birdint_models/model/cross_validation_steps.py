"""The steps that score the models on held-out BBS runs."""

from birdint_models.engine.step import SPECIES, BuildContext, Column, PartitionContext, Step
from birdint_models.errors import InputError
from birdint_models.inputs import CHECK_OPTIONS
from birdint_models.model.steps import JOINT_FIT, MODEL, read_survey_data, select_model_options


def _has_folds(partition: PartitionContext) -> bool:
    return partition.settings.checks.cross_validation_folds > 0


def _build_held_out_scores(build: BuildContext) -> None:
    from birdint_models.model.cross_validation import score_held_out_runs

    settings, data = build.partition.settings, read_survey_data(build)
    folds, scheme = settings.checks.cross_validation_folds, settings.checks.cross_validation_scheme
    try:
        scores = score_held_out_runs(
            data,
            folds,
            select_model_options(build, data),
            settings.sampler,
            build.log,
            scheme=scheme,
        )
    except InputError as error:  # It must not stop the species' other results.
        build.log.warning("No cross-validation. %s", error)
        return build.write_empty()
    build.write_frame(scores.assign(species=build.partition.species.name))


def _build_cross_validation(build: BuildContext) -> None:
    from birdint_models.model.scores import summarise_scores

    scores, checks = build.read_table(HELD_OUT_SCORES), build.partition.settings.checks
    if scores.empty:
        return build.write_empty()
    build.write_frame(
        summarise_scores(scores).assign(
            species=build.partition.species.name,
            folds=checks.cross_validation_folds,
            scheme=checks.cross_validation_scheme,
        )
    )


HELD_OUT_SCORES = Step(
    "held_out_scores",
    "models",
    "One row per species, model and held-out BBS run: how well a fit without the run predicts it.",
    (
        SPECIES,
        MODEL,
        Column("row_index", "integer", "Of the run among the species' `bbs_counts`, from 0"),
        Column("route_id", "varchar", "The route"),
        Column("year", "integer", "The year"),
        Column("cell_id", "bigint", "The route's grid cell"),
        Column("count", "integer", "Birds counted"),
        Column("fold", "integer", "The set of runs that was held out with it, from 1"),
        Column("log_predictive_density", "double", "Of the count; higher is better"),
        Column("converged", "boolean", "Whether the fit without that fold converged"),
    ),
    key=("species", "model", "row_index"),
    dependencies=JOINT_FIT.dependencies,
    per_species=True,
    is_published=True,
    may_be_empty=True,
    inputs=(*JOINT_FIT.inputs, CHECK_OPTIONS),
    applies=_has_folds,
    build=_build_held_out_scores,
)

CROSS_VALIDATION = Step(
    "cross_validation",
    "models",
    "One row per species and model: how well it predicts BBS runs that it was not given.",
    (
        SPECIES,
        MODEL,
        Column(
            "folds", "integer", "One in this many routes, blocks or years is held out at a time"
        ),
        Column("n_runs", "integer", "Held-out BBS runs, over all folds"),
        Column("log_predictive_density", "double", "Mean per held-out run; higher is better"),
        Column("gain_over_bbs", "double", "That mean less the BBS-only model's"),
        Column("gain_standard_error", "double", "Of the gain, clustered by cell"),
        Column("converged", "boolean", "Whether every fit behind the row converged"),
        Column("scheme", "varchar", "What is held out: `routes`, `blocks` or `years`"),
    ),
    key=("species", "model"),
    dependencies=(HELD_OUT_SCORES,),
    per_species=True,
    is_published=True,
    may_be_empty=True,
    inputs=(CHECK_OPTIONS,),
    applies=_has_folds,
    build=_build_cross_validation,
)
