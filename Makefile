PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests open real windows. On Linux they get a virtual screen of laptop size.
SCREEN := $(if $(filter Linux,$(shell uname)),xvfb-run -a -s "-screen 0 1366x768x24")

.PHONY: demo test

demo: $(VENV)/.demo
	$(BIN)/napari-renal demo

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(SCREEN) $(BIN)/pytest

$(VENV)/.demo: setup.cfg
	sh scripts/system-packages.sh demo
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[all,cohort]"
	touch $@

$(VENV)/.test: setup.cfg
	sh scripts/system-packages.sh test
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[all,cohort,microscopy,assist,dev]"
	touch $@
