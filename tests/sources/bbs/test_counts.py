import random
from dataclasses import replace
from itertools import pairwise

import pytest

from birdint_models.engine.manifests import list_pending_steps
from birdint_models.errors import InputError
from birdint_models.ranges.model_rows import BBS_COUNTS
from birdint_models.sources.bbs.preflight import check_bbs
from birdint_models.sources.bbs.staging import BBS_COUNT_ROWS
from birdint_models.sources.bbs.steps import BBS_RUNS, BBS_ZERO_FILLED
from tests.sources.bbs import factories
from tests.sources.bbs.factories import (
    BOBWHITE,
    ROBIN,
    BbsRun,
    StudyHarness,
    create_default_runs,
    create_release_files,
)


def generate_random_runs(rng):
    codes = [ROBIN, 4120, 4123, 4130]
    return [
        BbsRun(
            state,
            route,
            year,
            {code: rng.randint(1, 9) for code in rng.sample(codes, rng.randint(1, 3))},
            observer=rng.randint(1, 40),
            run_type=int(rng.random() < 0.8),
            protocol=protocol,
        )
        for state in (1, 2)
        for route in (1, 2, 3)
        for year in range(2008, 2015)
        for protocol in (101, 102)
        if rng.random() < 0.7
    ]


@pytest.mark.parametrize("seed", range(2))
def test_counts_match_reference_implementation_and_every_row_is_audited(tmp_path, seed):
    runs = generate_random_runs(random.Random(seed))
    study = StudyHarness(tmp_path, create_release_files(runs), "Northern Flicker")
    columns = ["route_id", "year", "run_protocol", "observer_id", "is_first_year", "count"]
    assert study.table(BBS_COUNTS)[columns].to_numpy().tolist() == [
        [
            f"840-0{run.state}-00{run.route}",
            run.year,
            run.protocol,
            run.observer,
            run.year == min(other.year for other in runs if other.observer == run.observer),
            sum(count for code, count in run.birds.items() if code != ROBIN),
        ]
        for run in runs
        if run.run_type == 1 and 2010 <= run.year <= 2013
    ]
    n_count_rows = sum(len(run.birds) for run in runs)
    for source, n_rows in {"bbs": len(runs), "bbs_count_rows": n_count_rows}.items():
        filter_counts = list(study.audit(BBS_COUNTS, source).values())
        assert filter_counts[0][0] == n_rows
        assert all(before[1] == after[0] for before, after in pairwise(filter_counts))
    assert list(study.audit(BBS_COUNTS, "bbs").values())[-1][1] == len(study.table(BBS_COUNTS))


def test_unlisted_codes_are_lumped_or_audited(tmp_path, caplog):
    runs = [
        BbsRun(1, 1, 2010, {4880: 1, 4882: 2, 4890: 4, 99999: 8}),
        BbsRun(1, 1, 2011, {ROBIN: 1}),
    ]
    study = StudyHarness(tmp_path, create_release_files(runs), "American Crow")
    assert list(study.table(BBS_ZERO_FILLED)["count"]) == [7, 0]
    assert study.audit(BBS_RUNS, "bbs_count_rows")["code is in the species list"] == (5, 4)
    assert "99999" in caplog.text


def test_conflicting_duplicates_are_excluded(tmp_path):
    first, second, third = (
        BbsRun(1, 1, year, {BOBWHITE: 3, ROBIN: 1}) for year in (2010, 2011, 2012)
    )
    duplicates = [replace(first, observer=2), replace(second, birds={BOBWHITE: 4, ROBIN: 1}), third]
    study = StudyHarness(tmp_path, create_release_files([first, second, third, *duplicates]))
    assert study.table(BBS_COUNTS)[["year", "count"]].to_numpy().tolist() == [[2012, 3]]
    audit = study.audit(BBS_COUNTS, "bbs")
    assert (audit["listed once"], audit["count is readable"]) == ((6, 2), (2, 1))


def create_files_without_state_2(runs):
    return {
        name: c for name, c in create_release_files(runs).items() if name != "States/State2.csv"
    }


def list_states(study):
    return {route_id[4:6] for route_id in study.table(BBS_RUNS).route_id}


def test_state_without_count_file_is_excluded_with_a_warning(tmp_path, caplog):
    study = StudyHarness(tmp_path, create_files_without_state_2(create_default_runs()))
    assert list_states(study) == {"01"}
    assert study.audit(BBS_RUNS, "bbs")["covered by a count file"] == (16, 8)
    assert "840-02" in caplog.text


def test_run_without_rows_in_a_full_release_is_excluded(tmp_path):
    birds = dict.fromkeys([BOBWHITE, *range(1, 25)], 1)
    runs = [
        BbsRun(1, 1, 2010, n_species=25),
        BbsRun(1, 1, 2011, birds),
        BbsRun(1, 1, 2012, n_species=0),
    ]
    assert list(StudyHarness(tmp_path, create_release_files(runs)).table(BBS_RUNS).year) == [
        2011,
        2012,
    ]


def create_extract(codes, runs=None):
    return [
        replace(run, birds={c: n for c, n in run.birds.items() if c in codes}, n_species=60)
        for run in runs or create_default_runs()
    ]


def test_single_species_extract_zero_fills_state_without_rows(tmp_path):
    study = StudyHarness(tmp_path, create_files_without_state_2(create_extract([BOBWHITE])))
    assert list(study.table(BBS_ZERO_FILLED)["count"])[8:] == [0] * 8


def test_multi_species_extract_without_a_state_file_requires_a_setting(tmp_path):
    files = create_files_without_state_2(create_extract([BOBWHITE, ROBIN]))
    with pytest.raises(InputError, match=r"840-02.*bbs_states_without_counts"):
        list_states(StudyHarness(tmp_path, files))
    for policy, expected in {"drop": {"01"}, "zero": {"01", "02"}}.items():
        assert (
            list_states(StudyHarness(tmp_path, {}, data={"bbs_states_without_counts": policy}))
            == expected
        )
    header_only = {"States/State2.csv": factories.COUNTS_HEADER.encode()}
    assert list_states(StudyHarness(tmp_path, header_only)) == {"01", "02"}


def test_species_missing_from_extract_is_rejected(tmp_path):
    study = StudyHarness(tmp_path, create_release_files(create_extract([BOBWHITE])), "Canada Goose")
    with pytest.raises(InputError, match=r"no row of Canada Goose.*They contain Northern Bobwhite"):
        check_bbs(study.settings)
    study = StudyHarness(
        tmp_path, create_release_files(create_extract([BOBWHITE, ROBIN])), "Canada Goose"
    )
    with pytest.raises(InputError, match="no row of Canada Goose"):
        study.table(BBS_COUNTS)


def test_years_missing_from_extract_are_rejected(tmp_path):
    runs = [
        BbsRun(1, route, year, {BOBWHITE: 1} if year > 2010 else {}, n_species=60)
        for route in range(25)
        for year in range(2010, 2014)
    ]
    with pytest.raises(InputError, match="stop at year 2011"):
        StudyHarness(tmp_path, create_release_files(runs)).table(BBS_RUNS)
    assert len(StudyHarness(tmp_path, {}, years=(2011, 2013)).table(BBS_RUNS)) == 75


def test_stop_level_extract_is_rejected_before_1997(tmp_path):
    runs = create_extract([BOBWHITE])
    files = {name: c for name, c in create_release_files(runs).items() if "States" not in name}
    study = StudyHarness(
        tmp_path, files | {"Fifty1.csv": factories.format_fifty_stop_csv(runs)}, years=(1990, 2013)
    )
    with pytest.raises(InputError, match="complete only from 1997"):
        study.table(BBS_RUNS)


def test_error_names_the_filter_that_removes_all_runs(tmp_path):
    with pytest.raises(InputError, match="'in the study years' leaves none of 16"):
        StudyHarness(
            tmp_path, create_release_files(create_default_runs()), years=(1980, 1990)
        ).table(BBS_RUNS)


def test_warning_lists_study_years_without_runs(tmp_path, caplog):
    StudyHarness(tmp_path, create_release_files(create_default_runs()), years=(2009, 2014)).table(
        BBS_RUNS
    )
    assert "no BBS runs in [2009, 2014]" in caplog.text


def test_changing_species_or_years_does_not_rescan(tmp_path):
    StudyHarness(tmp_path, create_release_files(create_default_runs())).table(BBS_RUNS)
    other = StudyHarness(tmp_path, {}, "American Robin", years=(2011, 2013))
    pending = list_pending_steps([BBS_COUNTS], other.partition)
    assert BBS_RUNS in pending
    assert BBS_COUNT_ROWS not in pending
