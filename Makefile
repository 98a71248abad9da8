# Each target sets up what it needs in $(VENV). For another Python: make test PYTHON=... VENV=...
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := setup.cfg setup.py build_backend.py $(shell find formats tracer -name '*.[ch]')
BENCHMARKS ?= hooks library vms emulators emulate more_than_time memory samplers files timeline report startup commands symbols host_stacks

.PHONY: demo test lint bench wheels

demo: $(VENV)/.has-demo
	$(BIN)/guestprof demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n logical $(TESTS)

lint: $(VENV)/.has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache --no-logo

bench: $(VENV)/.has-bench
	@$(BIN)/python --version
	@printf '| what | figure | target |\n|---|---|---|\n'
	@set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

# Into dist/. PYTHONS=3.12 and SYSTEMS=linux pick some.
wheels:
	.ci/wheels $(PYTHONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-test: EXTRA := [test]
$(VENV)/.has-bench: EXTRA := [bench]
$(VENV)/.has-demo $(VENV)/.has-test $(VENV)/.has-bench: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRA)'
	@touch $@
