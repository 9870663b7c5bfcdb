"""Runs that cannot show a species' absence are excluded and audited."""

import pytest

from birdint_models.sources.bbs.steps import BBS_RUNS, BBS_ZERO_FILLED
from birdint_models.sources.counted_taxa import SPECIES_TAXA
from tests.sources.bbs.factories import (
    BOBWHITE,
    ROBIN,
    ROUTES_HEADER,
    BbsRun,
    StudyHarness,
    compute_route_position,
    create_default_runs,
    create_release_files,
    encode_lines,
    format_species_csv,
)


def test_years_before_species_was_separated_are_excluded(tmp_path):
    runs = [
        BbsRun(1, 1, year, {ROBIN: 3, 12 if year < 1986 else 10: 5}) for year in range(1980, 1993)
    ]
    species_entries = [
        (10, "Western Grebe", "Aechmophorus", "occidentalis"),
        (12, "unid. Western Grebe / Clark's Grebe", "Aechmophorus", "occidentalis / clarkii"),
        (ROBIN, "American Robin", "Turdus", "migratorius"),
    ]
    files = create_release_files(runs) | {"SpeciesList.csv": format_species_csv(species_entries)}
    study = StudyHarness(tmp_path, files, "Western Grebe", years=(1980, 1992))
    assert list(study.table(BBS_ZERO_FILLED)["count"]) == [5] * 3
    assert study.audit(BBS_ZERO_FILLED, "bbs")["in years when the species was separated"] == (13, 3)


@pytest.mark.parametrize(
    ("states_with_birds", "setting", "expected_states"),
    [
        ({1, 3}, None, {1, 3, 4, 5}),
        ({1}, None, {1}),
        ({1, 3}, "zero", {1, 2, 3, 4, 5}),
    ],
)
def test_state_missing_from_extract_is_excluded(
    tmp_path, states_with_birds, setting, expected_states
):
    """State 3 is the edge of the range: it has birds on two of its routes."""
    runs = [
        BbsRun(state, route, year, {BOBWHITE: 4} if has_birds else {}, n_species=30)
        for state in range(1, 6)
        for route in range(30)
        for year in (2010, 2011)
        for has_birds in [state in states_with_birds and (state < 3 or route < 2)]
    ]
    routes = [
        "840,{},{},A,1,{},{},1,1".format(
            run.state,
            run.route,
            *compute_route_position(
                1.5 * run.state if run.state > 3 else run.state, run.route / 10
            ),
        )
        for run in runs[::2]
    ]
    files = create_release_files(runs) | {"Routes.csv": encode_lines(ROUTES_HEADER, routes)}
    study = StudyHarness(tmp_path, files, data={"bbs_states_without_counts": setting})
    states = set(study.table(BBS_ZERO_FILLED)["route_id"].str[4:6].astype(int))
    assert states == expected_states | {4, 5}
    rows_in, rows_out = study.audit(BBS_ZERO_FILLED, "bbs")["in a state that the extract covers"]
    assert (rows_in, rows_out) == (300, 60 * len(states))


def test_water_routes_are_excluded_except_under_the_paper_method(tmp_path):
    routes = [
        "840,{},{},A,1,{},{},1,1,{}".format(
            state, route, *compute_route_position(state, route), route
        )
        for state in (1, 2)
        for route in (1, 2)
    ]
    files = create_release_files(create_default_runs()) | {
        "Routes.csv": encode_lines(f"{ROUTES_HEADER},RouteTypeID", routes)
    }
    study = StudyHarness(tmp_path, files)
    assert set(study.table(BBS_RUNS)["route_id"]) == {"840-01-001", "840-02-001"}
    assert study.audit(BBS_RUNS, "bbs")["not a water route"] == (16, 8)
    paper_settings = {"species": [BOBWHITE], "years": [2010, 2013], "method": "paper"}
    assert len(StudyHarness(tmp_path, {}, study=paper_settings).table(BBS_RUNS)) == 16


def test_run_type_accepts_boolean_literals(tmp_path):
    runs = create_default_runs()
    for index, run in enumerate(runs):
        run.run_type = "TRUE" if index else "FALSE"
    assert len(StudyHarness(tmp_path, create_release_files(runs)).table(BBS_RUNS)) == 15


def test_no_observer_is_new_in_first_year_of_partial_runs_file(tmp_path):
    runs = [*create_default_runs(), BbsRun(1, 3, 2012, {ROBIN: 1}, observer=99)]
    table = StudyHarness(tmp_path, create_release_files(runs)).table(BBS_RUNS)
    assert list(table[table["is_first_year"]]["observer_id"]) == [99]


def test_species_taxa_lists_counted_forms(tmp_path):
    runs = [
        BbsRun(1, 1, 2010, {ROBIN: 1, 4120: 2, 4130: 1}),
        BbsRun(1, 1, 2011, {ROBIN: 1, 4120: 2}),
    ]
    taxa = StudyHarness(tmp_path, create_release_files(runs), "Northern Flicker").table(
        SPECIES_TAXA
    )
    assert dict(zip(taxa["aou"], taxa["n_rows"], strict=True)) == {4120: 2, 4130: 1}
    assert taxa["common_name"][0].startswith("(Yellow-shafted")
