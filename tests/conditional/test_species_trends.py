from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from birdint_models.conditional.steps import CONDITIONAL_TRENDS
from birdint_models.engine.manifests import read_manifest
from birdint_models.engine.materialize import materialize_with_dependencies
from birdint_models.engine.step import PartitionContext
from birdint_models.settings import load_settings
from birdint_models.simulation.design import BOBWHITE, Design
from birdint_models.simulation.downloads import simulate_downloads
from birdint_models.sources.bbs.species_list import resolve_species


def materialize_trends(directory, design):
    settings = load_settings(simulate_downloads(directory, design))
    partition = PartitionContext(settings, resolve_species(settings)[0])
    materialize_with_dependencies([CONDITIONAL_TRENDS], partition)
    audit_rows = read_manifest(CONDITIONAL_TRENDS, partition).audit_rows
    return pd.read_parquet(partition.get_path(CONDITIONAL_TRENDS)), audit_rows


def test_both_sources_recover_trend_with_effort_growth_and_first_year_effect(tmp_path):
    design = Design(
        species=(replace(BOBWHITE, birds_per_checklist=0.6),),
        routes=1000,
        checklists=30_000,
        effort_growth=0.25,
        first_year_effect=-1.0,
        x_share=0.02,
        beta_bcr_sd=0.0,
        beta_cell_sd=0.0,
        year_sd=0.0,
    )
    trends, audit_rows = materialize_trends(tmp_path, design)
    assert list(trends["source"]) == ["bbs", "ebird"]
    for column in ("trend_pct_per_year", "widened_trend_pct_per_year"):
        assert list(trends[column]) == pytest.approx([100 * np.expm1(-0.03)] * 2, abs=1.3)
    assert (trends["p_decline"] > 0.99).all()
    assert (
        audit_rows[2].rows_in == design.checklists > audit_rows[2].rows_out == audit_rows[3].rows_in
    )


def test_species_without_detections_has_null_trend_and_note(tmp_path):
    absent_species = replace(BOBWHITE, birds_per_route=1e-9)
    trends, _ = materialize_trends(tmp_path, Design(species=(absent_species,), checklists=0))
    [row] = trends.to_dict("records")
    assert np.isnan(row["trend_pct_per_year"]) and "Too few detections" in row["note"]
