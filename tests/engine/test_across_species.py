"""An across-species step reads the rows of every up-to-date species."""

from dataclasses import replace

import pandas as pd
import pytest

from birdint_models.engine.manifests import list_pending_steps
from birdint_models.engine.materialize import materialize_step, materialize_with_dependencies
from birdint_models.engine.step import Column, Input, PartitionContext, Step
from birdint_models.settings import Settings
from birdint_models.species import Species

COUNT = Column("count", "integer", "Birds")
SPECIES = tuple(Species(name, name, (code,)) for code, name in enumerate(["Bell's Vireo", "Veery"]))


@pytest.fixture
def study(tmp_path):
    values = {
        "data": {"bbs": "b", "regions": "r"},
        "study": {"species": [1], "years": [2010, 2011]},
    }
    settings = Settings.model_validate(values, context=tmp_path / "a=[b]")
    return PartitionContext(settings, study_species=SPECIES)


@pytest.fixture
def counts():
    return {"Bell's Vireo": 2, "Veery": 5}


@pytest.fixture
def steps(counts):
    def read_count(partition):
        return {"count": counts[partition.species.name]}

    per_species_step = Step(
        "species_counts",
        "test",
        "One row.",
        (COUNT,),
        (),
        per_species=True,
        inputs=(Input("count", "A value.", read_count, per_species=True),),
        build=lambda build: build.write_frame(pd.DataFrame([read_count(build.partition)])),
    )
    across_species_step = Step(
        "all_counts",
        "test",
        "One row per species.",
        (Column("species", "varchar", "Name"), COUNT),
        ("species",),
        dependencies=(per_species_step,),
        build=lambda build: build.write_frame(build.read_table(per_species_step)),
    )
    return per_species_step, across_species_step


def read_counts(step, study):
    return dict(pd.read_parquet(study.get_path(step).open("rb")).itertuples(index=False))


def test_across_species_step_is_rebuilt_when_one_species_changes(study, steps, counts):
    _, across_species_step = steps
    for counts["Veery"] in (5, 6):
        assert list_pending_steps([across_species_step], study) == [across_species_step]
        materialize_with_dependencies([across_species_step], study)
        assert read_counts(across_species_step, study) == counts
        assert list_pending_steps([across_species_step], study) == []


def test_across_species_step_excludes_stale_and_removed_species(study, steps, counts):
    _, across_species_step = steps
    materialize_with_dependencies([across_species_step], study)
    counts["Veery"] = 6
    materialize_step(across_species_step, study)
    assert read_counts(across_species_step, study) == {"Bell's Vireo": 2}
    materialize_step(across_species_step, replace(study, study_species=SPECIES[1:]))
    assert read_counts(across_species_step, study) == {}


def test_per_species_step_cannot_depend_on_across_species_step(steps):
    per_species_step, across_species_step = steps
    with pytest.raises(ValueError, match="`dependencies` has an across-species step"):
        replace(per_species_step, name="cyclic", dependencies=(across_species_step,))
