PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test test-suites lint bench gpu

demo: $(VENV)/has-package
	$(BIN)/ppo-jax run experiments/rover.toml

test: $(VENV)/has-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-suites: $(VENV)/has-suites
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m suites

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/has-dev
	$(BIN)/python experiments/benchmarks/throughput.py $(WORKLOADS)

gpu: | $(BIN)/pip
	$(INSTALL) --editable '.[cuda,bench]'
	timeout 8m $(BIN)/python experiments/benchmarks/gpu.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/has-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/has-package

$(VENV)/has-suites: $(VENV)/has-dev
	$(INSTALL) --editable '.[suites]'
	touch $@
