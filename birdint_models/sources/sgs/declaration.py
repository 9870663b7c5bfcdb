"""The American Woodcock Singing-ground Survey."""

from operator import itemgetter

from birdint_models.inputs import SPECIES_RANGE_OPTIONS
from birdint_models.settings import Settings
from birdint_models.sources.sgs.runs import SGS_RUNS, read_sgs
from birdint_models.sources.survey import SurveyProtocol, SurveySource

STOP_AREA_KM2 = 0.30


def check_sgs(settings: Settings) -> list[str]:
    if settings.data.sgs is None:
        return []
    runs, filter_counts = read_sgs(settings)
    unused_headings = ", ".join(runs.attrs["unused_headings"])
    return [
        f"Singing-ground Survey: {len(runs):,} of {filter_counts[0].rows_in:,} rows of "
        f"{settings.data.sgs.name} are usable runs, on {runs.route_id.nunique():,} routes"
        + f"; columns not used: {unused_headings}"
        * bool(unused_headings)
    ]


SGS = SurveySource(
    name="sgs",
    full_name="Singing-ground Survey",
    list_credits=lambda settings: {
        "sgs": "American Woodcock Singing-ground Survey: U.S. Fish and Wildlife Service and "
        "Canadian Wildlife Service."
    },
    protocol=SurveyProtocol(
        columns=("route_id", "observer_id", "is_first_year", "stops"),
        group_columns=("route_id", "observer_id"),
        covariates={"first_year": itemgetter("is_first_year")},
        compute_area_km2=lambda rows: STOP_AREA_KM2 * rows["stops"],
    ),
    list_paths=lambda settings: [settings.data.sgs] if settings.data.sgs else [],
    check_inputs=check_sgs,
    steps=(),
    visits=SGS_RUNS,
    counts=SGS_RUNS,
    counts_description="One row per species and Singing-ground Survey run given to the model.",
    applies=lambda partition: partition.species.use_sgs,
    inputs=(SPECIES_RANGE_OPTIONS,),
)
