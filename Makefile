# Each target makes the virtual environment that it needs.
PYTHON ?= python3
# `make test EXTRAS=test` leaves out torch and Dask, and skips their tests.
EXTRAS ?= test,lint,deep,cluster
# `make test WORKERS=0` runs the tests in one process.
WORKERS ?= logical

DEMO := .venv-demo
DEV := .venv
DEV_READY := $(DEV)/installed-$(EXTRAS)
# The workers fill the cores already. torch follows these too.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# pip compiles nothing, so Python must keep the bytecode of what it does import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint check-install clean

demo: $(DEMO)/installed
	$(DEMO)/bin/cdot demo

test: $(DEV_READY)
	$(ONE_THREAD) $(DEV)/bin/python -m pytest -n $(WORKERS) --maxprocesses 4 --dist worksteal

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
	$(DEV)/bin/python -m pip install --quiet --no-compile --editable ".[$(EXTRAS)]"
	touch $@
