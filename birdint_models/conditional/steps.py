"""The conditional trend test on each species' own BBS and eBird counts."""

from birdint_models.engine.step import BuildContext, Column, Step
from birdint_models.inputs import STUDY_YEARS
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.ranges.spatial_units import SURVEY_POSITIONS
from birdint_models.ranges.steps import RANGE_CELLS
from birdint_models.sources.ebird.steps import (
    EBIRD_CHECKLISTS,
    EBIRD_DETECTIONS,
    EBIRD_EXCLUDED_CHECKLISTS,
)


def _build_conditional_trends(build: BuildContext) -> None:
    from birdint_models.conditional.species_trends import build_conditional_trends

    build_conditional_trends(build)


CONDITIONAL_TRENDS = Step(
    name="conditional_trends",
    group="results",
    description="One row per source: the trend within units that were surveyed in several years, "
    "from the overdispersed conditional test. It uses neither fit.",
    columns=(
        Column("species", "varchar", "English name"),
        Column("source", "varchar", "bbs (route-observer pairs) or ebird (observer-cell pairs)"),
        Column("start_year", "integer", "First year of the study with a survey of the source"),
        Column("end_year", "integer", "Last such year"),
        Column("trend_pct_per_year", "double", "Posterior median; null if there are too few data"),
        Column("q025", "double", "Lower limit of the 95% interval", "q025 <= trend_pct_per_year"),
        Column("q975", "double", "Upper limit of the 95% interval", "q975 >= trend_pct_per_year"),
        Column("p_decline", "double", "Probability of a decline", "p_decline between 0 and 1"),
        Column("n_units", "bigint", "Pairs with a detection and surveys in two years or more"),
        Column("n_birds", "bigint", "Birds counted by those pairs"),
        Column("concentration", "double", "Posterior median; lower is more overdispersed"),
        Column(
            "widened_trend_pct_per_year",
            "double",
            "From the widened form, which weighs every bird alike; null with too few surveys",
        ),
        Column("widened_q025", "double", "Lower limit of its 95% interval"),
        Column("widened_q975", "double", "Upper limit of its 95% interval"),
        Column("note", "varchar", "Why there is no estimate, where there is none"),
    ),
    key=("source",),
    dependencies=(
        BBS_COUNTS,
        EBIRD_CHECKLISTS,
        EBIRD_EXCLUDED_CHECKLISTS,
        EBIRD_DETECTIONS,
        SURVEY_POSITIONS,
        RANGE_CELLS,
    ),
    per_species=True,
    is_published=True,
    inputs=(STUDY_YEARS,),
    build=_build_conditional_trends,
)
