PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install -q -p .venv -c requirements.txt

.PHONY: run check test lint reference bench deploy requirements

# Without cached bytecode, every test process compiles the package and Hypothesis again.
check test: export PYTHONDONTWRITEBYTECODE =

run: .venv/.local
	@exec $(BIN)/scrubjay serve

check: .venv/.dev
	$(BIN)/pytest -q -n 4 --dist worksteal -m "not server and not slow" $(ARGS)

# More processes than cores, since many of these tests wait for a lease to run out.
test: .venv/.dev
	$(BIN)/python -m tests.letta_peer.peer $(BIN)/pytest -q -n 6 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/deptry lib functions infra

reference: .venv/.dev
	$(BIN)/python -m reference

bench: .venv/.dev
	$(BIN)/python -m tests.letta_peer.peer $(BIN)/python -m benchmarks $(ARGS)

deploy: .venv/.local
	$(BIN)/python -m infra.deploy $(ARGS)

requirements: $(BIN)/uv
	$(BIN)/uv pip compile -q pyproject.toml --universal --python-version 3.11 --no-header --no-annotate -o requirements.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Scrubjay needs Python 3.11 or later. Try: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv

.venv/.local: pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) -e '.[embed,local,relay]'
	@touch $@

.venv/.dev: pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) --compile-bytecode -e '.[embed,local,relay]' --group dev --group bench
	@touch $@ .venv/.local
