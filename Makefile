PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
BENCH = .venv-bench
# Plugins are named, because those that come with the SDKs add seconds to the start of each worker.
PYTEST = $(BIN)/pytest --disable-plugin-autoload -p xdist -p hypothesispytest -p huggingface_hub \
	-n auto --dist worksteal

.PHONY: demo test test-quick test-clients lint format bench pins

demo: $(VENV)/base.stamp
	@PATH="$(abspath $(BIN)):$$PATH" bash scripts/demo.sh

test: $(VENV)/dev.stamp
	@bash scripts/need-programs.sh $(VENV)
	$(PYTEST) $(ARGS)

# tests/conftest.py says how a test gets these markers.
test-quick: $(VENV)/dev.stamp
	FORK_COMMANDS=1 $(PYTEST) -m "not (postgres or server or browser or model or slow)" $(ARGS)

test-clients: $(VENV)/dev.stamp
	bash scripts/test-clients.sh $(VENV) $(PYTEST) tests/authoring/clients/test_real_clients.py $(ARGS)

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict spacekit
	$(BIN)/lint-imports

format: $(VENV)/dev.stamp
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# pip compiles what it installs, but not an editable install. Both sides must start from bytecode.
bench: $(BENCH)/bench.stamp
	bash scripts/need-programs.sh $(BENCH) postgresql
	$(BENCH)/bin/python -m compileall -q spacekit
	$(BENCH)/bin/python -m benchmarks.speed $(ARGS)

# Rewrites the pinned versions from pyproject.toml.
pins: $(VENV)/dev.stamp
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements-dev.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --group bench \
		--extra postgres --extra server --constraint requirements-dev.txt \
		--no-header --no-annotate pyproject.toml -o benchmarks/requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base.stamp: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	@touch $@

$(VENV)/dev.stamp: $(VENV)/base.stamp
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	@touch $@

# The peer lives only here.
$(BENCH)/bench.stamp: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv $(BENCH)
	$(BENCH)/bin/pip install --quiet --requirement benchmarks/requirements.txt --editable .
	@touch $@
