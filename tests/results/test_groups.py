"""Group indicators, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from birdint_models import GroupIndicator, InputError
from birdint_models.results.species_tables import read_generation_years, read_groups
from tests.sources.bbs.factories import StudyHarness, create_default_runs, create_release_files

YEARS = np.arange(2000, 2011)


def create_draws(slope, sd, level=1.0, years=YEARS):
    """Every species gets the same normal deviates, as fits with one seed might."""
    slopes = slope + sd * np.random.default_rng(0).standard_normal((20_000, 1))
    return pd.DataFrame(level * np.exp(slopes * (years - years[0])), columns=years)


def test_trend_is_the_mean_of_independent_normal_slopes():
    indices = {"a": create_draws(-0.04, 0.01), "b": create_draws(0.01, 0.02, level=500)}
    [trend] = GroupIndicator(indices).tabulate_trends().to_dict("records")
    expected = stats.norm(-0.015, np.hypot(0.01, 0.02) / 2).ppf([0.025, 0.5, 0.975])
    actual = [trend[name] for name in ("q025", "trend_pct_per_year", "q975")]
    assert actual == pytest.approx(100 * np.expm1(expected), abs=0.06)
    assert (trend["share_declining"], trend["share_declining_q975"]) == (0.5, 1)


def test_late_species_joins_without_a_step():
    indices = {"a": create_draws(0.1, 0), "b": create_draws(-0.1, 0, 900, YEARS[4:])}
    table = GroupIndicator(indices).tabulate_indices()
    assert table["q50"].to_numpy() == pytest.approx(np.exp(0.1 * np.minimum(YEARS - 2000, 4)))
    assert table["n_species"].tolist() == [1] * 4 + [2] * 7


def test_published_indicator_leaves_out_unconverged_fits(study):
    """The goose's joint fit did not converge, and the woodcock has no fit."""
    rows = study.query("from group_trends where region = 'range' and is_whole_study order by model")
    assert rows["n_species"].tolist() == [2, 2]
    # Both BBS-only fits have a slope of -0.03, and the bobwhite's joint fit one of 0.02.
    expected = 100 * np.expm1([-0.03, (0.02 + 4 * -0.005) / 5])
    assert rows["trend_pct_per_year"].to_numpy() == pytest.approx(expected, abs=0.4)
    assert study.query("from group_indices where year = 2016")["q975"].eq(1).all()


def test_groups_and_generations_come_from_settings_and_tables(tmp_path):
    (tmp_path / "groups.csv").write_text(
        "Group;Species;AOU\nOPEN;x;2890.0\nopen;Dodo;\nwet;1720;\n"
    )
    (tmp_path / "lengths.csv").write_text("aou,generation_years\n2890,2.5\n1720,NA\n7610,3\n")
    study = StudyHarness(
        tmp_path,
        create_release_files(create_default_runs()),
        data={"groups": "groups.csv", "generations": "lengths.csv"},
        groups={"open": ["sturnella magna", 2890]},
    )
    expected = {"open": ["Eastern Meadowlark", "Northern Bobwhite"], "wet": ["Canada Goose"]}
    assert read_groups(study.settings) == expected
    assert read_generation_years(study.settings, study.partition.species) == 2.5
    with pytest.raises(InputError, match="no species is named 'Dodo'"):
        read_groups(study.settings.model_copy(update={"groups": {"a": ("Dodo",)}}))
