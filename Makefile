PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# As pip does for any installed package, and so for the peers.
COMPILE := $(BIN)/python -m compileall -q accel backends features

.PHONY: mnist test lint docs bench publish gpu-check wheels

mnist: .venv/run
	$(BIN)/accel mnist

test: .venv/dev
	$(BIN)/pytest -n 2 -q --require numpy --require jax --require strict

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/docs
	$(BIN)/sphinx-build -q --fail-on-warning --fresh-env --conf-dir docs . build/manual

bench: .venv/dev
	$(PIP) --editable '.[bench]'
	$(COMPILE)
	$(BIN)/accel compile
	mkdir -p benchmark-results
	$(BIN)/pytest benchmarks -q --benchmark-json benchmark-results/run.json

publish: .venv/dev
	$(BIN)/python -m benchmarks.publish benchmark-results/*.json

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	$(COMPILE)
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev,cuda-check]'
	$(COMPILE)
	touch $@ .venv/run

.venv/docs: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[docs]'
	touch $@ .venv/run

# For a GPU machine with no network: run this where there is one, and take `wheels/` along.
wheels:
	$(PYTHON) -m pip download --quiet --no-deps --dest wheels array-api-compat array-api-strict lazy-loader \
	  filelock narwhals platformdirs

# Uses the Python that it finds, with its CuPy, JAX, pytest and peers; installs nothing into it.
GPU_BACKENDS ?= cupy jax-cuda torch-cuda
GPU_PYTEST := PYTHONPATH=$(CURDIR):$(CURDIR)/.gpu-deps $(PYTHON) -m pytest -q $(GPU_BACKENDS:%=--backend %)
gpu-check:
	$(if $(wildcard wheels/*.whl),$(PYTHON) -m pip install --quiet --no-index --no-deps --upgrade --target .gpu-deps wheels/*.whl)
	mkdir -p benchmark-results
	status=0; \
	timeout -s INT 200 env OPENBLAS_NUM_THREADS=1 $(GPU_PYTEST) -p no:benchmark -n logical --maxprocesses 12 \
	  --dist worksteal -m xp tests || status=1; \
	timeout -s INT 260 env SCIPY_ARRAY_API=1 $(GPU_PYTEST) --quick -m "not large" \
	  -k "not scikit_image and not LinearRegression and not equation_memory and not peers_hog and not fasthog and not proc" \
	  -W "ignore:Not saving anything" --benchmark-json benchmark-results/gpu.json \
	  $(addprefix benchmarks/test_,limits.py gpu_peers.py least_squares.py features.py any_size.py reading.py) || status=1; \
	exit $$status
