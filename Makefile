PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard csrc/*.[ch] csrc/*.py)
LIVES ?= 1000
SCHEDULES ?= 1000000
INPUTS ?= 1000000
SEED ?= 0

.PHONY: demo test lint bench long fuzz-codec cross-codec clean

demo: $(VENV)/.with-report
	$(BIN)/python examples/demo.py

test: $(VENV)/.with-dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.with-bench
	$(BIN)/pytest -q benchmarks $(ARGS)

# Lives and schedules count their seeds from SEED. ARGS goes to pytest, as in ARGS='-k long_life'.
long: $(VENV)/.with-dev fuzz-codec
	HYPOTHESIS_PROFILE=long STRIPEPLAN_FUZZ_SEED=$(SEED) STRIPEPLAN_FUZZ_INPUTS=$(INPUTS) \
		STRIPEPLAN_LIVES=$(SEED):$$(($(SEED) + $(LIVES))) \
		STRIPEPLAN_SCHEDULES=$(SEED):$$(($(SEED) + $(SCHEDULES))) \
		$(BIN)/pytest -q -n auto --dist worksteal $(ARGS)

# Needs gcc's AddressSanitizer and UBSan.
fuzz-codec: $(VENV)/.with-dev
	STRIPEPLAN_FUZZ_SEED=$(SEED) STRIPEPLAN_SANITIZED_INPUTS=$(INPUTS) \
		$(BIN)/pytest -q tests/erasure/test_fuzz.py

# Needs Debian's apt, qemu-user and a cross compiler for the other of x86_64 and aarch64.
cross-codec: $(VENV)/.with-dev
	tests/erasure/other_processor.sh $(BIN)/python build/other-processor

clean:
	rm -rf $(VENV) build dist *.egg-info erasure/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
