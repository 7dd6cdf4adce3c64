PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo ui test test-unit test-impact test-live lint install

demo: $(VENV)/.installed
	@$(BIN)/rehearsal demo

ui: $(VENV)/.installed
	@$(BIN)/rehearsal ui

test: $(VENV)/.installed-dev
	@$(BIN)/python -m compileall -q rehearsal_pipeline
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Needs no server.
test-unit: $(VENV)/.installed-dev
	$(BIN)/pytest tests/unit

# The effects in each of tests/data/cases. PG="13 18" names other versions of PostgreSQL.
test-impact: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 tests/impact/test_cases.py --effects-only $(addprefix --pg=,$(PG))

# Writes sample metadata to the DataHub at DATAHUB_GMS_URL, and soft-deletes it afterwards.
test-live: $(VENV)/.installed-dev
	@test -n "$$DATAHUB_GMS_URL" || { echo "Set DATAHUB_GMS_URL, and DATAHUB_GMS_TOKEN if it needs one."; exit 2; }
	$(BIN)/pytest tests/integrations/datahub/test_any_datahub.py --datahub "$$DATAHUB_GMS_URL"

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Rehearsal needs Python 3.11 or later. Name one with: make PYTHON=python3.12")'
	@echo "Installing Rehearsal into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(PIP) --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	@echo "Installing the test tools"
	@$(PIP) --editable '.[dev]'
	@touch $@
