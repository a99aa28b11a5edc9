PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: example test test-lowest lint bench docs sdk-python

example: .venv/.core
	$(BIN)/graphc build examples/nested.yaml
	$(BIN)/graphc run build/nested.gcir

# Each core has a test process, so the threads of BLAS would only spin.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist worksteal $(PYTEST_ARGS)

test-lowest: $(LOWEST)/.ready
	OPENBLAS_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest --numprocesses auto --dist worksteal $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks.simulator
	$(BIN)/python -m benchmarks.native
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.cold_start
	$(BIN)/python -m benchmarks.minilm
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.checking
	$(BIN)/python -m benchmarks.editing
	$(BIN)/python -m benchmarks.limits

docs: .venv/.dev
	$(BIN)/python -m docs.generate

# Without it, the tests that drive the stand-in for PopART from Python 3.8 are skipped.
sdk-python: .venv-sdk/.ready

.venv-sdk/.ready: tests/runtime/backends/ipu/requirements.txt
	tests/runtime/backends/ipu/make_sdk_python.sh .venv-sdk
	touch $@

# Each lower bound in pyproject.toml becomes a pin.
$(LOWEST)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '[A-Za-z][A-Za-z0-9_-]*>=[0-9.]+' pyproject.toml | tr '>' '=' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/pins.txt --editable '.[dev]'
	touch $@

.venv/.core: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "graphc needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev: .venv/.core
	$(PIP) --editable '.[dev]'
	touch $@

.venv/.bench: .venv/.dev
	$(PIP) --editable '.[bench]'
	touch $@
