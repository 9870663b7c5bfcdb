"""Zero-filling and the four subsampling schemes."""

import random
from dataclasses import replace

import duckdb
import pandas as pd
import pytest

from birdint_models.engine.materialize import materialize_step, materialize_with_dependencies
from birdint_models.ranges.ebird_subsampling import EBIRD_MODEL_ROWS
from birdint_models.ranges.spatial_units import SURVEY_POSITIONS
from birdint_models.ranges.steps import RANGE_CELLS
from birdint_models.sources.ebird.steps import EBIRD_CHECKLISTS, EBIRD_DETECTIONS
from tests.sources.ebird.factories import BOBWHITE, Project, create_checklist, create_record

HEXAGON_WEEK = ["hex_id", "year", "week"]
KANSAS_RANGE_CELLS = replace(
    RANGE_CELLS,
    dependencies=(EBIRD_DETECTIONS,),
    columns=RANGE_CELLS.columns[:1],
    build=lambda build: build.write_frame(
        build.read_table(EBIRD_DETECTIONS)[["cell_id"]].drop_duplicates()
    ),
)
ALL_POSITIONS = replace(
    SURVEY_POSITIONS,
    dependencies=(EBIRD_CHECKLISTS,),
    columns=SURVEY_POSITIONS.columns[:2],
    build=lambda build: build.write_frame(
        build.read_table(EBIRD_CHECKLISTS)[["latitude", "longitude"]].drop_duplicates()
    ),
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Effort grows fourfold over two years while 30% of checklists report the species."""
    rng = random.Random(1)
    checklists = [
        create_checklist(
            number,
            latitude=38.2 + 0.1 * min(rng.randrange(60), 29),
            date=f"{rng.choice([2015] + [2016] * 4)}-06-{rng.randrange(1, 31):02}",
        )
        for number in range(12_000)
    ]
    records = [create_record(row, rng.choice([1, 2, 3] * 9 + ["X"])) for row in checklists[:3600]]
    checklists.append(create_checklist(20_000, longitude=-90))  # outside the range
    return Project(tmp_path_factory.mktemp("ebird")).write_download(checklists, records)


@pytest.fixture(scope="module")
def all_checklists(project):
    rows = project.get_checklists().assign(count=pd.Series(project.get_counts()))
    rates = rows.groupby("hex_id").apply(lambda g: g.groupby(HEXAGON_WEEK[1:]).ngroups / len(g))
    rows = rows[(rows["count"] != "X") & (rows["longitude"] == -98)]
    return rows.assign(count=rows["count"].fillna(0).astype(int), rate=rows["hex_id"].map(rates))


def run_subsampling(project, subsampling, threads=2, **options):
    partition = project.create_partition(subsampling=subsampling, **options)
    materialize_with_dependencies(
        [*EBIRD_MODEL_ROWS.dependencies[:3], KANSAS_RANGE_CELLS, ALL_POSITIONS], partition
    )
    partition.get_path(EBIRD_MODEL_ROWS).unlink(missing_ok=True)
    step = replace(
        EBIRD_MODEL_ROWS,
        dependencies=(*EBIRD_MODEL_ROWS.dependencies[:3], ALL_POSITIONS, KANSAS_RANGE_CELLS),
    )
    manifest = materialize_step(
        step, partition, lambda c: duckdb.connect(config=c | {"threads": threads})
    )
    rows = duckdb.read_parquet(str(partition.get_path(step))).df().set_index("checklist_id")
    assert manifest.audit_rows[-1].rows_out == len(rows)
    return rows


def test_none_keeps_every_counted_checklist_in_range(project, all_checklists):
    rows = run_subsampling(project, "none")
    assert rows["count"].to_dict() == all_checklists["count"].to_dict()
    assert (rows["zero_keep_rate"] == 1).all()


@pytest.mark.parametrize("flocking", [False, True])
def test_paper_keeps_one_per_hexagon_and_week(project, all_checklists, flocking):
    rows = run_subsampling(project, "paper", species=replace(BOBWHITE, flocking=flocking))
    groups = [*HEXAGON_WEEK, all_checklists["count"] > 0]
    expected = all_checklists.groupby(groups).size()
    is_thinned = flocking | ~expected.index.get_level_values(3).to_numpy()
    kept = all_checklists.loc[rows.index].groupby(groups).size()
    assert kept.equals(expected.mask(is_thinned, 1))


def assert_sampled_at_keep_rate(kept_ids, candidates):
    rates = candidates["rate"]
    standard_deviation = (rates * (1 - rates)).sum() ** 0.5
    assert abs(candidates.index.isin(kept_ids).sum() - rates.sum()) < 4 * standard_deviation


def test_keep_rate_is_independent_of_detection_and_year(project, all_checklists):
    rows = run_subsampling(project, "keep_rate")
    for _, candidates in all_checklists.groupby(["year", all_checklists["count"] > 0]):
        assert_sampled_at_keep_rate(rows.index, candidates)
    assert (rows["zero_keep_rate"] == 1).all()


def test_conditional_keeps_detections_and_records_zero_keep_rate(project, all_checklists):
    rows = run_subsampling(project, "conditional")
    assert (rows["count"] > 0).sum() == (all_checklists["count"] > 0).sum()
    assert_sampled_at_keep_rate(rows.index, all_checklists[all_checklists["count"] == 0])
    expected = all_checklists.loc[rows.index, "rate"].to_numpy()
    assert rows["zero_keep_rate"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("scheme", ["paper", "keep_rate"])
def test_sample_depends_on_seed_and_not_on_thread_count(project, scheme):
    rows = run_subsampling(project, scheme, threads=1)
    assert rows.equals(run_subsampling(project, scheme, threads=4))
    assert not rows.index.equals(run_subsampling(project, scheme, seed=2).index)
