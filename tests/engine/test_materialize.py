"""Materialization of a three-step pipeline: numbers -> parities -> total."""

import json
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pandas as pd
import pytest

from birdint_models.engine.checks import CheckError
from birdint_models.engine.manifests import list_pending_steps, read_current_manifests
from birdint_models.engine.materialize import materialize_step, materialize_with_dependencies
from birdint_models.engine.step import Column, Input, PartitionContext, Step
from birdint_models.errors import InputError
from birdint_models.settings import Settings

VALUE_COLUMNS = (Column("value", "bigint", "A number.", constraint="value >= 0"),)


def create_partition(directory):
    values = {
        "data": {"bbs": "b", "regions": "r"},
        "study": {"species": [1], "years": [2010, 2011]},
    }
    return PartitionContext(Settings.model_validate(values, context=directory))


class ExamplePipeline:
    def __init__(self):
        self.values, self.factor, self.build_counts = [1, 2, 3], 1, Counter()
        self.numbers = self.create_step("numbers", None, lambda _: self.values, lambda: self.values)
        self.parities = self.create_step("parities", self.numbers, lambda v: {x % 2 for x in v})
        self.total = self.create_step(
            "total", self.parities, lambda v: [sum(v) * self.factor], lambda: self.factor
        )

    def create_step(self, name, dependency, compute_rows, get_parameter=lambda: None):
        def build_table(build):
            self.build_counts[name] += 1
            values = compute_rows(dependency and list(build.read_table(dependency)["value"]))
            build.write_frame(pd.DataFrame({"value": list(values)}))

        return Step(
            name,
            "test",
            "One row per number.",
            VALUE_COLUMNS,
            ("value",),
            dependencies=(dependency,) if dependency else (),
            inputs=(
                Input("parameter", "A value.", lambda partition: {"parameter": get_parameter()}),
            ),
            build=build_table,
        )

    def materialize(self, partition):
        self.build_counts.clear()
        materialize_with_dependencies([self.total], partition)
        return list(self.build_counts)


@pytest.fixture
def partition(tmp_path):
    return create_partition(tmp_path / "it's [a] *directory*")


@pytest.fixture
def pipeline(partition):
    pipeline = ExamplePipeline()
    assert pipeline.materialize(partition) == ["numbers", "parities", "total"]
    return pipeline


def read_values(step, partition):
    return list(pd.read_parquet(partition.get_path(step).open("rb"))["value"])


def test_only_invalidated_tables_are_rebuilt(pipeline, partition):
    assert pipeline.materialize(partition) == []
    pipeline.values = [3, 2, 1]
    assert pipeline.materialize(partition) == ["numbers"]
    pipeline.values = [4, 5]
    assert pipeline.materialize(partition) == ["numbers", "parities"]
    pipeline.factor = 7
    assert pipeline.materialize(partition) == ["total"]


def test_table_with_stale_dependency_is_not_current(pipeline, partition):
    pipeline.values = [8]
    assert read_current_manifests([pipeline.total], partition) == {}
    assert list_pending_steps([pipeline.total], partition) == [
        pipeline.numbers,
        pipeline.parities,
        pipeline.total,
    ]


def test_random_edits_and_deletions_yield_expected_rows(pipeline, partition):
    rng = random.Random(1)
    steps = [pipeline.numbers, pipeline.parities, pipeline.total]
    for _ in range(12):
        pipeline.values, pipeline.factor = rng.sample(range(6), 2), rng.randint(1, 3)
        partition.get_path(rng.choice(steps), rng.choice([".json", ".parquet"])).unlink()
        pipeline.materialize(partition)
        assert read_values(pipeline.total, partition) == [
            pipeline.factor * any(v % 2 for v in pipeline.values)
        ]
        assert list_pending_steps(steps, partition) == []


@pytest.mark.parametrize(
    ("values", "check_name", "example_row"),
    [
        ([1, 1, 2], "key_is_unique", {"value": 1, "copies": 2}),
        ([1, -5], "values_are_in_range", {"value": -5}),
    ],
)
def test_table_that_fails_check_is_not_stored(pipeline, partition, values, check_name, example_row):
    pipeline.values = values
    with pytest.raises(CheckError) as error_info:
        pipeline.materialize(partition)
    assert [(v.check_name, v.example_rows) for v in error_info.value.violations] == [
        (check_name, [example_row])
    ]
    assert read_values(pipeline.numbers, partition) == [1, 2, 3]


def test_table_matching_retry_condition_is_current_and_pending(pipeline, partition):
    pipeline.total = replace(pipeline.total, retry_if="value = 1", inputs=())
    assert pipeline.materialize(partition) == pipeline.materialize(partition) == ["total"]
    assert "total" in read_current_manifests([pipeline.total], partition)
    assert list_pending_steps([pipeline.total], partition) == [pipeline.total]


def test_table_with_other_format_version_is_rebuilt(pipeline, partition):
    manifest_path = partition.get_path(pipeline.total, ".json")
    manifest_path.write_text(json.dumps({"format_version": 0}))
    assert pipeline.materialize(partition) == ["total"]


def test_modified_posterior_invalidates_table(pipeline, partition):
    posterior_path = partition.get_path(pipeline.total, ".nc")
    posterior_path.write_text("draws one")
    pipeline.factor = 2
    pipeline.materialize(partition)
    posterior_path.write_text("draws two")
    assert list_pending_steps([pipeline.total], partition) == [pipeline.total]


def test_input_change_during_build_raises_input_error(pipeline, partition):
    def append_value(_):
        pipeline.values = [*pipeline.values, 9]
        return pipeline.values

    with pytest.raises(InputError, match="changed while"):
        materialize_step(
            pipeline.create_step("growing", None, append_value, lambda: pipeline.values), partition
        )


def test_concurrent_runs_build_table_once(pipeline, partition):
    slow_step = pipeline.create_step("slow", None, lambda _: time.sleep(0.2) or [1])
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: materialize_step(slow_step, partition), range(2))
    assert first == second
    assert pipeline.build_counts["slow"] == 1


def build_and_sigkill(directory):
    def build_table(build):
        (build.scratch_directory / "spilled").write_text("rows")
        build.write_frame(pd.DataFrame({"value": [99]}))
        os.kill(os.getpid(), signal.SIGKILL)

    materialize_step(
        replace(ExamplePipeline().numbers, build=build_table, inputs=()),
        create_partition(directory),
    )


def test_sigkill_preserves_table_and_removes_temporary_files(pipeline, partition):
    directory = partition.get_directory(pipeline.numbers)
    original_files = set(directory.iterdir())
    arguments = (partition.settings.output.dir.parent,)
    process = multiprocessing.get_context("spawn").Process(target=build_and_sigkill, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert len(set(directory.iterdir()) - original_files) == 2
    assert read_values(pipeline.numbers, partition) == [1, 2, 3]
    assert pipeline.materialize(partition) == []
    assert set(directory.iterdir()) == original_files


def test_failed_write_preserves_table(pipeline, partition):
    def build_table(build):
        build.target.write_text("half a fi")
        raise duckdb.IOException("No space left on device")

    with pytest.raises(duckdb.IOException):
        materialize_step(replace(pipeline.numbers, build=build_table, inputs=()), partition)
    assert pipeline.materialize(partition) == []
    assert not list(partition.get_directory(pipeline.numbers).glob(".partial*"))
