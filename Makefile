PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-runtimes lint bench stack generate

run: .venv/.run-installed
	$(BIN)/sandbox-exporter serve $(ARGS)

test: .venv/.dev-installed
	$(BIN)/pytest $(ARGS)

test-runtimes: .venv/.dev-installed
	$(BIN)/pytest -m slow -raP $(ARGS)

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev-installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

stack: .venv/.run-installed
	$(BIN)/python -m tools.stack $(ARGS)

generate: .venv/.dev-installed
	$(BIN)/python -m tools.generate

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv .venv

.venv/.run-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.run-installed
