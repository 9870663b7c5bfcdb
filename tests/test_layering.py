"""Each package imports only from the layers below it, inside functions too."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    *(
        f"birdint_models.{name}"
        for name in (
            *("errors", "periods", "seasons", "species", "settings", "io", "sampling", "geography"),
            *(
                "engine",
                "inputs",
                "sources",
                "ranges",
                "model",
                "results",
                "conditional",
                "simulation",
            ),
            *("report", "pipeline", "publishing", "preflight", "planner", "fetch"),
        )
    ),
    *(
        f"birdint_dagster.{name}"
        for name in ("event_log", "celery_app", "runtime", "defs", "definitions", "cli", "__main__")
    ),
]


def list_imports(layer):
    """The dotted name of everything that the layer's files import."""
    base = ROOT / layer.replace(".", "/")
    for path in base.rglob("*.py") if base.is_dir() else [base.with_suffix(".py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def list_imported_layers(layer):
    names = (name.split(".") for name in list_imports(layer) if name.startswith("birdint_"))
    return {".".join(parts[:2]) for parts in names if parts[0] != "birdint_sql"}


def test_every_module_is_in_a_layer():
    paths = (path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("birdint_*/**/*.py"))
    assert {".".join(p.parts[:2]) for p in paths if p.parts[1] != "__init__"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers(layer):
    assert list_imported_layers(layer) <= set(LAYERS[: LAYERS.index(layer) + 1])
    if layer.startswith("birdint_models"):
        assert not [name for name in list_imports(layer) if name.startswith("dagster")]


def test_sql_file_stems_are_unique():
    stems = [path.stem for path in ROOT.glob("sql/**/*.sql")]
    assert len(stems) == len(set(stems))
