PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLER ?= $(BIN)/python -m pip install --disable-pip-version-check
INSTALL := $(INSTALLER) --quiet --constraint constraints.txt
# One more than there are cores, because some tests mostly wait for other processes.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 6))')
PYTEST = $(BIN)/pytest --numprocesses $(WORKERS)
TRUTH := PYTHONPATH=tests $(BIN)/python -m support.truth

.PHONY: demo ui install install-dev lint answers check-answers bytecode
.PHONY: test test-unit test-impact test-acceptance test-live

demo: install
	@$(BIN)/rehearsal demo

ui: install
	@$(BIN)/rehearsal ui

# Everything but the acceptance data. ONLY=dbt or ONLY='not scale' chooses by marker.
test: bytecode
	$(PYTEST) --dist loadfile --no-loadscope-reorder --durations=25 $(if $(ONLY),-m '$(ONLY)')

# Needs no server.
test-unit: bytecode
	$(BIN)/pytest tests/unit

# The effects in each of tests/data/cases. PG="13 18" names other versions of PostgreSQL, and
# EVERY=3 takes every third case on each.
test-impact: bytecode
	$(PYTEST) tests/impact/test_cases.py --effects-only $(addprefix --pg=,$(PG)) $(addprefix --every=,$(EVERY))

# Needs the corpus and the public data, in the folder that REHEARSAL_SHARED names.
test-acceptance: bytecode
	$(PYTEST) --dist worksteal --durations=5 tests/acceptance

# Writes sample metadata to the DataHub at DATAHUB_GMS_URL, and soft-deletes it afterwards.
test-live: bytecode
	@test -n "$$DATAHUB_GMS_URL" || { echo "Set DATAHUB_GMS_URL, and DATAHUB_GMS_TOKEN if it needs one."; exit 2; }
	$(BIN)/pytest tests/integrations/datahub/test_any_datahub.py --datahub "$$DATAHUB_GMS_URL"

# Writes expected.json in the folder CASE, from what PostgreSQL does.
answers: install-dev
	$(TRUTH) $(CASE)

# Compares expected.json with what PostgreSQL does, in CASE or in every case. PG=13 names a version.
check-answers: install-dev
	$(TRUTH) --check $(addprefix --pg=,$(PG)) $(CASE)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where PYTHONDONTWRITEBYTECODE is set, each process that a test starts would compile it all again.
bytecode: install-dev
	@$(BIN)/python -m compileall -q rehearsal_pipeline tests/support

install: $(VENV)/.installed

install-dev: $(VENV)/.installed-dev

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Rehearsal needs Python 3.11 or later. Name one with: make PYTHON=python3.12")'
	@$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Rehearsal into $(VENV)"
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Rehearsal and the test tools into $(VENV)"
	@$(INSTALL) --editable '.[dev]'
	@touch $(VENV)/.installed $@
