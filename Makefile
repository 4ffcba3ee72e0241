PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

PYTEST = pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder
EXTRAS = --extra coastlines --extra codecs --extra grib --extra learn

.PHONY: demo docs test test-slow test-short test-lowest lint

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-test
	$(BIN)/$(PYTEST) -m "not slow"

test-slow: $(VENV)/.installed-test
	$(BIN)/$(PYTEST) -m slow

# With XLA's own settings, which `make test` trades for quicker compilation.
test-short: $(VENV)/.installed-test
	XLA_FLAGS= $(BIN)/$(PYTEST) -m short

# Every dependency at its lower bound. PYTHON should be the oldest that pyproject.toml allows.
test-lowest: VENV = build/lowest
test-lowest:
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --resolution lowest-direct $(EXTRAS) \
		pyproject.toml --output-file $(VENV)/pins.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--requirement $(VENV)/pins.txt --editable . hypothesis pytest pytest-xdist teneva tensorly
	$(BIN)/$(PYTEST) -m short
	$(BIN)/$(PYTEST) -m "not short" tests/io/readers tests/io/output tests/analysis/compressibility \
		tests/cli/test_compress.py

# The manual, as a site in build/site. A broken link or a failing example stops it.
docs: $(VENV)/.installed-test
	$(BIN)/python docs/tools/make_options.py
	$(BIN)/zensical build --clean --strict
	$(BIN)/pytest -q --numprocesses 2 docs/tools

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test,lint,docs]'
	touch $@
