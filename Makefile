PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
WITH_COMPILER := JAX_PLATFORMS=cpu PYTHONPATH=$(abspath $(VENV))/cuda-compiler

.PHONY: demo test test-slow test-suites test-cuda counts lint docs bench gpu

demo: $(VENV)/has-package
	$(BIN)/ppo-jax run experiments/rover.toml

test: $(VENV)/has-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: $(VENV)/has-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

test-suites: $(VENV)/has-suites
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m suites

test-cuda: $(VENV)/has-compiler
	$(WITH_COMPILER) $(BIN)/pytest --numprocesses 2 --dist worksteal -m cuda

counts: $(VENV)/has-compiler
	$(WITH_COMPILER) $(BIN)/python experiments/benchmarks/counts.py $(WORKLOADS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/has-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site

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

# Apart from the other packages, where JAX would look for a card at every start.
$(VENV)/has-compiler: $(VENV)/has-dev
	jax=$$($(BIN)/python -c 'import jax; print(jax.__version__)') && \
	$(INSTALL) --upgrade --no-deps --target $(VENV)/cuda-compiler \
		jax-cuda12-plugin==$$jax jax-cuda12-pjrt==$$jax 'nvidia-cuda-nvcc-cu12>=12.6,<13'
	touch $@
