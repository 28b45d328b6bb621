PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
QUIX := $(VENV)/quix
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: install demo test lint kernels kafka bench lock

install: $(VENV)/installed

demo: $(VENV)/installed
	$(BIN)/stream-engine demo

test: lint kernels
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder --durations 15

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Or else each process of the tests would compile the same ones.
kernels: $(VENV)/installed-dev
	$(BIN)/stream-engine compile

kafka:
	$(PYTHON) scripts/kafka_broker.py

bench: $(VENV)/installed-dev $(QUIX)/installed
	QUIX_PYTHON=$(abspath $(QUIX))/bin/python $(BIN)/python -m benchmarks $(ONLY)

lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/installed

# A peer of the benchmarks, whose pins conflict with ours.
$(QUIX)/installed: | $(BIN)/python
	$(PYTHON) -m venv $(QUIX)
	$(QUIX)/bin/python -m pip install --quiet quixstreams==3.28.1
	touch $@
