PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint bench stubs lock

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -m "not full"

# Adds the tests that need other toolchains and servers.
test-all: .venv/installed
	scripts/fetch_tools.sh
	$(BIN)/pytest -m full

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/buf lint protos
	$(BIN)/python scripts/generate_stubs.py --check

# make bench SUITE=folder
bench: .venv/installed
	$(BIN)/python benchmarks/compare.py $(SUITE)

stubs: .venv/installed
	$(BIN)/python scripts/generate_stubs.py

# Pins the newest versions that pyproject.toml allows.
lock: .venv/installed
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --compile-bytecode --editable '.[dev]'
	touch $@
