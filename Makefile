# Each target sets up what it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-all test-install lint bench system-packages servers

demo: $(VENV)/has-core
	@rm -rf build/demo && $(BIN)/python examples/generate.py build/demo
	$(BIN)/liftwise refresh build/demo/shop --as-of 2026-03-31
	$(BIN)/liftwise summary build/demo/shop --html build/demo/overview.html

test: $(VENV)/has-test
	$(BIN)/pytest --quiet --numprocesses auto

# Adds the database engines, a browser, LibreOffice, the public data sets in $LIFTWISE_DATA and the long runs.
test-all: test $(VENV)/has-dev system-packages servers
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile -m "public_data or postgres or spark or warehouse or browser or libreoffice or slow"

# Installs outside the checkout: from a wheel, from a git URL, and on the lowest versions declared.
test-install: $(VENV)/has-dev
	$(BIN)/python .ci/check_install.py

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-dev
	$(BIN)/python benchmarks/run.py $(ONLY)

system-packages:
	@bash .ci/system-packages

servers:
	@bash .ci/servers

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) . && touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]" && touch $@
