PYTHON ?= python3
BIN := .venv/bin
# Tests mostly wait on timers and sockets, so more workers than cores pays off.
PYTEST := $(BIN)/pytest -q -n 6 --dist worksteal

.PHONY: run test test-slow test-all lint constraints

run: .venv/installed
	@exec $(BIN)/hearth serve --link

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

test-all: test test-slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Run it after changing the dependencies in pyproject.toml.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate --no-header pyproject.toml -o constraints.txt

# Debian's Python cannot put pip into a new environment by itself, so the system's pip does.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hearth needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv >/dev/null 2>&1 || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing hearth into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt tests/oracle.txt | $(BIN)/pip
	@echo "Installing hearth and its test tools into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,letta,voice]'
	$(BIN)/pip install --quiet --require-hashes --requirement tests/oracle.txt
	@touch $@ .venv/installed
