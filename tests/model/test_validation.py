"""The library refuses tables that would give a wrong fit, and fits only years with data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from birdint_models import PAPER_MODEL, InputError, ModelSettings, cross_validate
from birdint_models.model.surveys import prepare
from birdint_models.simulation.design import Design
from birdint_models.simulation.tables import simulate_tables

DATA = simulate_tables(Design(cells=9, routes=40, checklists=600, observers=30))[0]


def prepare_joint(options=PAPER_MODEL, **changes):
    return prepare(replace(DATA, **changes), "joint", options)


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("bbs", "is_first_year", 2012),
        ("bbs", "year", "2012a"),
        ("bbs", "year", 2012.5),
        ("ebird", "duration_min", -999),
        ("ebird", "distance_km", np.inf),
        ("ebird", "n_observers", 0),
        ("ebird", "solar_seconds", "06:00"),
        ("ebird", "zero_keep_rate", 1.4),
        ("cells", "x_m", np.inf),
    ],
)
def test_invalid_value_error_names_the_row(table, column, value):
    rows = getattr(DATA, table).astype({column: object})
    rows.loc[3, column] = value
    with pytest.raises(InputError, match=f"{table}.{column} must be .*; got {value} at row 3"):
        prepare_joint(**{table: rows})


@pytest.mark.parametrize(
    "years", [("2010", "2019"), "2010-2019", (2010.5, 2019), (2019, 2010), 2010]
)
def test_invalid_years_are_refused(years):
    with pytest.raises(InputError, match="years must be"):
        prepare_joint(years=years)


def test_duplicated_rows_are_refused():
    without_ids = DATA.ebird.drop(columns="checklist_id")
    for changes in (
        {"bbs": pd.concat([DATA.bbs, DATA.bbs[:1]])},
        {"ebird": pd.concat([DATA.ebird, DATA.ebird[:1]])},
        {"ebird": pd.concat([without_ids, without_ids])},
    ):
        with pytest.raises(InputError, match="duplicated rows"):
            prepare_joint(**changes)


@pytest.mark.parametrize("table", ["bbs", "ebird"])
def test_a_table_without_zeros_is_refused_unless_allowed(table):
    detections = {table: getattr(DATA, table).query("count > 0")}
    with pytest.raises(InputError, match=f"{table}: the table has no zeros"):
        prepare_joint(**detections)
    assert len(prepare_joint(**detections, allow_no_zeros=True)[1]) == 2


def test_numbers_written_as_text_give_the_same_arrays():
    text = prepare_joint(bbs=DATA.bbs.astype({"year": str, "count": str}))[1][0]
    np.testing.assert_array_equal(text.cell_year, prepare_joint()[1][0].cell_year)


@pytest.mark.parametrize(("options", "last_year"), [(ModelSettings(), 2016), (PAPER_MODEL, 2019)])
def test_only_years_that_inform_the_trend_are_fitted(options, last_year):
    lattice, _ = prepare_joint(options, years=(2000, 2030), bbs=DATA.bbs.query("year <= 2016"))
    assert list(lattice.years) == list(range(2010, last_year + 1))


def test_cross_validation_rejects_invalid_folds_and_empty_tables():
    with pytest.raises(InputError, match="folds must be"):
        cross_validate(DATA, 1)
    with pytest.raises(InputError, match="no BBS run"):
        cross_validate(replace(DATA, bbs=DATA.bbs[:0]), 2)
