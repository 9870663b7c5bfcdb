# uv lives in the checkout, so a machine needs only Python. It finds 3.14 through .python-version.
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: setup demo test check-types run-tests test-slow test-system dev docs

setup: $(UV)
	$(UV) sync --quiet --locked --inexact --compile-bytecode $(EXTRAS:%=--extra %)

$(UV):
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/pip install --quiet "uv>=0.14,<0.15"

demo: setup
	$(BIN)/birdint demo

test: setup
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(MAKE) --jobs 2 check-types run-tests

# These two run side by side, since mypy uses one core.
check-types:
	$(BIN)/mypy

run-tests:
	$(BIN)/pytest --numprocesses auto --dist loadgroup

test-slow: setup
	$(BIN)/pytest --numprocesses auto -m slow

test-system:
	$(MAKE) setup EXTRAS=cluster
	$(BIN)/pytest -m system

dev: setup
	$(BIN)/birdint ui --workspace workspace.yaml

docs: setup
	$(BIN)/python -m birdint_models.publishing.table_docs > docs/tables.md
