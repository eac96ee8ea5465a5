PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard csrc/*.[ch] csrc/*.py)

.PHONY: demo test lint bench clean

demo: $(VENV)/.with-testing
	$(BIN)/python examples/demo.py

test: $(VENV)/.with-dev
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.with-bench
	$(BIN)/pytest -q benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info erasure/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
