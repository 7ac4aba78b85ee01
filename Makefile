PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
JAX_TESTS := tests/policy tests/simd/test_engine.py tests/simulation/test_pipeline.py tests/simulation/test_private_apis.py
JAX_TESTS += tests/scale/test_devices.py tests/scale/test_traced.py tests/adversary/test_budget.py

.PHONY: demo test test-long quick test-jax lint

demo: $(VENV)/installed
	$(BIN)/gkjax demo

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses=4 --dist loadgroup -m 'not long'

test-long: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses=4 --dist loadgroup -m long

# The tests that take under a second each.
quick: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses=4 -m 'not slow and not long'

# The tests that depend most on JAX's version, which follows Python's: make test-jax PYTHON=python3.12 VENV=...
test-jax: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses=4 --dist loadgroup $(JAX_TESTS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "gkjax needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/installed
