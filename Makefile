# Each target makes the virtual environment that it needs.
PYTHON ?= python3
# `make test EXTRAS=test` leaves out torch and Dask, and skips their tests.
EXTRAS ?= test,lint,deep,cluster
# `make test WORKERS=0` runs the tests in one process.
WORKERS ?= logical

DEMO := .venv-demo
DEV := .venv
LOWEST := .venv-lowest
DEV_READY := $(DEV)/installed-$(EXTRAS)
SPREAD := -n $(WORKERS) --maxprocesses 4 --dist worksteal
CORE_TESTS ?= tests/tables tests/transport/test_inputs.py \
	$(patsubst %,tests/tracking/test_%.py,tables storage)
# The workers fill the cores already. torch follows these too.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# pip compiles nothing, so Python must keep the bytecode of what it does import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint check-install clean

demo: $(DEMO)/installed
	$(DEMO)/bin/cdot demo

test: $(DEV_READY)
	$(ONE_THREAD) $(DEV)/bin/python -m pytest $(SPREAD)

test-lowest: $(LOWEST)/installed
	$(ONE_THREAD) $(LOWEST)/bin/python -m pytest $(SPREAD) $(CORE_TESTS)

lint: $(DEV_READY)
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy cdot $(patsubst %/__init__.py,%,$(wildcard pcada/__init__.py))

check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

clean:
	rm -rf $(DEMO) $(DEV) $(LOWEST) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(DEMO)/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python -m pip install --quiet --editable .
	touch $@

# Each dependency at the lowest version that setup.cfg allows.
$(LOWEST)/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	sed -n '/^install_requires/,/^$$/s/>=/==/p; /polars/s/>=/==/p' setup.cfg > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --no-compile --constraint $(LOWEST)/pins.txt \
		--editable . hypothesis polars pytest pytest-xdist
	touch $@

$(DEV_READY): setup.cfg pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install --quiet --no-compile --editable ".[$(EXTRAS)]"
	touch $@
