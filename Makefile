PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet

.PHONY: mnist test lint bench gpu-check wheels

mnist: .venv/run
	$(BIN)/accel mnist

test: .venv/dev
	$(BIN)/pytest -n 2 -q

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/dev
	mkdir -p benchmark-results
	$(BIN)/pytest benchmarks -q --benchmark-json benchmark-results/run.json

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev,cuda-check]'
	touch $@ .venv/run
