# Each target makes the virtual environment that it needs.
PYTHON ?= python3
# `make test EXTRAS=test` leaves out torch and Dask, and skips their tests.
EXTRAS ?= test,lint,deep,cluster

DEMO := .venv-demo
DEV := .venv
DEV_READY := $(DEV)/installed-$(EXTRAS)

.PHONY: demo test lint check-install clean

demo: $(DEMO)/installed
	$(DEMO)/bin/cdot demo

test: $(DEV_READY)
	$(DEV)/bin/python -m pytest

lint: $(DEV_READY)
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy cdot $(patsubst %/__init__.py,%,$(wildcard pcada/__init__.py))

check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

clean:
	rm -rf $(DEMO) $(DEV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(DEMO)/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python -m pip install --quiet --editable .
	touch $@

$(DEV_READY): setup.cfg pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@
