PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint format bench pins

demo: $(VENV)/base.stamp
	@PATH="$(abspath $(BIN)):$$PATH" bash scripts/demo.sh

test: $(VENV)/dev.stamp
	@bash scripts/need-programs.sh $(VENV)
	$(BIN)/pytest -n auto $(ARGS)

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict spacekit
	$(BIN)/lint-imports

format: $(VENV)/dev.stamp
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/dev.stamp
	$(BIN)/python -m benchmarks.speed $(ARGS)

# Rewrites the pinned versions from pyproject.toml.
pins: $(VENV)/dev.stamp
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements-dev.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base.stamp: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	@touch $@

$(VENV)/dev.stamp: $(VENV)/base.stamp
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	@touch $@
