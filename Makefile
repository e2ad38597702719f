PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/has-core
	$(BIN)/betahat compare --example diabetes --report report.html

test: .venv/has-dev
	$(BIN)/pytest -q -n auto --dist loadgroup tests src

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench .venv-adelie
	$(BIN)/python -m benchmarks $(ONLY)

# This peer needs NumPy 1.
.venv-adelie:
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet adelie

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
