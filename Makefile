PYTHON ?= python3
PYTEST_ARGS ?=
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo test lint bench accuracy tools lock

demo: .venv/.demo
	$(BIN)/oddwatch demo

test: .venv/.dev tools
	$(BIN)/pytest $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks

accuracy: .venv/.dev
	$(BIN)/python -m tests.benchmarks.accuracy

# The tests also find these servers on PATH, and say so when they are missing.
tools:
	@if command -v micromamba >/dev/null && ! [ -x .tools/bin/mediamtx -a -x .tools/bin/mosquitto_passwd ]; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge \
			mosquitto mediamtx; \
	fi

lock: .venv/.dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[demo]'
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[demo,dev]'
	@touch $@ .venv/.demo
