PYTHON_VERSION := $(file < .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
# Tests also wait on timers and sockets, so four workers keep two cores busy. More only starve each other.
PYTEST := $(BIN)/pytest -q -n 4 --dist worksteal
# pip does not compile an editable install, and with PYTHONDONTWRITEBYTECODE set, every start would.
COMPILE := @$(BIN)/python -m compileall -q hearth adapters admin workers

.PHONY: run test test-slow test-all lint constraints

run: .venv/installed
	@exec $(BIN)/hearth serve --link

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m "slow and not heavy"
	$(BIN)/pytest -q -m heavy

test-all: test test-slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Run it after changing the dependencies in pyproject.toml.
constraints:
	uv pip compile --quiet --universal --upgrade --python-version $(PYTHON_VERSION) --all-extras --no-annotate --no-header pyproject.toml -o constraints.txt

# Debian's Python cannot put pip into a new environment by itself, so the system's pip does.
$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo "hearth needs Python $(PYTHON_VERSION). Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv >/dev/null 2>&1 || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing hearth into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(COMPILE)
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt tests/oracle.txt | $(BIN)/pip
	@echo "Installing hearth and its test tools into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,lark,letta,matrix,teams,traces,voice]'
	$(BIN)/pip install --quiet --require-hashes --requirement tests/oracle.txt
	$(COMPILE)
	@touch $@ .venv/installed
