PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# Each core has a test process, so the threads of BLAS would only spin. Many tests start Python,
# which without its byte code would compile the whole source each time.
quick test test-lowest: export OPENBLAS_NUM_THREADS := 1
unexport PYTHONDONTWRITEBYTECODE
PYTEST := python -m pytest --numprocesses auto --dist worksteal

# The quick set is these, less the tests that are marked `slow`. Other tests run on the back ends,
# and the last four are what they do not reach: the IPU, replicas, the importer and exported C.
QUICK := caching cli compiler inputs schema std tools transforms \
	runtime/analysis runtime/data runtime/files runtime/semantics runtime/transforms \
	runtime/test_inputs.py runtime/test_session.py test_cases.py test_frozen.py test_program.py \
	runtime/backends/ipu/test_export_programs.py runtime/replicas/test_collectives.py \
	onnx_import/test_round_trip.py standalone/test_runs.py

C_EXAMPLES := example-kalman example-gestures example-wasm example-minilm

.PHONY: example $(C_EXAMPLES) quick test test-lowest test-installs lint bench real-models docs sdk-python

example: .venv/.core
	$(BIN)/graphc build examples/nested.yaml
	$(BIN)/graphc run build/nested.gcir

# With GRAPHC=, these use that command and set up nothing.
example-minilm: $(if $(GRAPHC),,.venv/.models)
$(C_EXAMPLES): example-%: $(if $(GRAPHC),,.venv/.core)
	@$(MAKE) --no-print-directory -C examples/c $*

quick: .venv/.dev
	$(BIN)/$(PYTEST) -m "not slow and not hub" $(addprefix tests/,$(QUICK)) $(PYTEST_ARGS)

test: .venv/.dev
	$(BIN)/$(PYTEST) $(PYTEST_ARGS)

test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/$(PYTEST) $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks.simulator
	$(BIN)/python -m benchmarks.native
	$(BIN)/python -m benchmarks.sizes
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.early_exit
	$(BIN)/python -m benchmarks.composing
	$(BIN)/python -m benchmarks.systems
	$(BIN)/python -m benchmarks.factors
	$(BIN)/python -m benchmarks.fourier
	$(BIN)/python -m benchmarks.cold_start
	$(BIN)/python -m benchmarks.warm_start
	$(BIN)/python -m benchmarks.standalone
	$(BIN)/python -m benchmarks.minilm
	$(BIN)/python -m benchmarks.networks
	$(BIN)/python -m benchmarks.language
	$(BIN)/python -m benchmarks.fields
	$(BIN)/python -m benchmarks.streaming
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.data
	$(BIN)/python -m benchmarks.on_jax
	$(BIN)/python -m benchmarks.checking
	$(BIN)/python -m benchmarks.editing
	$(BIN)/python -m benchmarks.limits

real-models: .venv/.real-models
	$(BIN)/python -m tests.onnx_import.real

test-installs: .venv/.dev
	$(BIN)/python -m pytest tests/each_extra.py $(PYTEST_ARGS)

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

.venv/.models: .venv/.core
	$(PIP) --editable '.[hub,onnx]'
	touch $@

.venv/.dev: .venv/.core
	$(PIP) --editable '.[dev]'
	touch $@

.venv/.real-models: .venv/.core
	$(PIP) --editable '.[models]'
	touch $@

.venv/.bench: .venv/.dev
	$(PIP) --editable '.[bench]'
	touch $@
