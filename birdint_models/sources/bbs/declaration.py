"""The North American Breeding Bird Survey."""

from operator import itemgetter

from birdint_models.sources.bbs.preflight import check_bbs
from birdint_models.sources.bbs.staging import BBS_MALFORMED_ROWS
from birdint_models.sources.bbs.steps import BBS_RUNS, BBS_ZERO_FILLED
from birdint_models.sources.survey import SurveyProtocol, SurveySource

ROUTE_AREA_KM2 = 25.0

BBS = SurveySource(
    name="bbs",
    full_name="BBS",
    list_credits=lambda settings: {
        "bbs": "North American Breeding Bird Survey: U.S. Geological Survey, Environment and "
        "Climate Change Canada, and the survey's thousands of volunteers. Cite the release used."
    },
    protocol=SurveyProtocol(
        columns=("route_id", "observer_id", "is_first_year"),
        group_columns=("route_id", "observer_id"),
        covariates={"first_year": itemgetter("is_first_year")},
        compute_area_km2=lambda rows: ROUTE_AREA_KM2,
        has_public_positions=True,
        has_long_routes=True,
    ),
    list_paths=lambda settings: [settings.data.bbs],
    check_inputs=check_bbs,
    steps=(BBS_MALFORMED_ROWS,),
    visits=BBS_RUNS,
    counts=BBS_ZERO_FILLED,
    counts_description="One row per species and BBS run given to the model, zeros included.",
)
