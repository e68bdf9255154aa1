PYTHON ?= python3
PYTEST_ARGS ?=
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
CONDA := micromamba create --yes --quiet --override-channels --channel conda-forge
KERNEL_TESTS := tests/kernels tests/edge/motion/test_combinations.py tests/edge/tracks/test_elm.py \
	tests/edge/tracks/test_paths.py tests/edge/training/test_dictionary.py::test_kernel_matches_the_literal_twin
# What a Cortex-A76 does with instructions that an A72 lacks.
DOT_PRODUCT_TESTS := tests/kernels/test_simd.py::test_sums_of_bytes_do_not_overflow tests/kernels/test_screening.py

# The main job, and something that calls each library.
OLDEST_TESTS := tests/test_main_job.py tests/export/test_parity.py tests/edge/training/test_elm.py \
	$(addprefix tests/device/test_,$(addsuffix .py,annotate camera_trust cluster config demo footage record signing stream usb web))

.PHONY: demo test test-oldest test-cpus test-avx2 test-sse2 test-arm estimate-arm test-homeassistant lint bench reproduce soak browser report-picture web-picture tools lock

demo: .venv/.demo
	$(BIN)/oddwatch demo

test: .venv/.dev tools
	$(BIN)/pytest $(PYTEST_ARGS)

test-oldest: .tools/oldest/.done tools
	.tools/oldest/bin/pytest $(OLDEST_TESTS) $(PYTEST_ARGS)

.tools/oldest/.done: pyproject.toml | .venv/.dev .tools/python3.11
	$(BIN)/uv venv --quiet --clear --python .tools/python3.11 $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --resolution lowest-direct --editable '.[cluster,demo]'
	$(BIN)/uv pip install --quiet --python $(@D) --constraint requirements.lock hypothesis pytest pytest-xdist trustme
	@touch $@

# A link to that version of Python: the one on PATH, or else conda-forge's.
.tools/python3.%: | tools
	@mkdir -p .tools
	@found=$$(python3.$* -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null) || { \
		found="$(CURDIR)/.tools/conda-3.$*/bin/python"; \
		$(CONDA) --prefix "$(CURDIR)/.tools/conda-3.$*" python=3.$*; \
	} && ln -sf "$$found" $@

test-cpus: test-avx2 test-sse2

test-avx2: .venv/.dev
	NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx,+avx2,+fma $(BIN)/pytest $(KERNEL_TESTS) $(PYTEST_ARGS)

# SSE2 multiplies no bytes, so it never screens.
test-sse2: .venv/.dev
	NUMBA_CPU_NAME=x86-64 NUMBA_CPU_FEATURES= $(BIN)/pytest $(KERNEL_TESTS) $(PYTEST_ARGS) \
		--ignore tests/kernels/test_screening.py

test-arm: .venv/.dev .tools/arm/python
	$(BIN)/python -m tests.arm.replay .tools/arm/replay
	.tools/arm/python -m pytest tests/arm/on_arm.py tests/export/test_parity.py $(KERNEL_TESTS) $(PYTEST_ARGS)
	NUMBA_CPU_NAME=cortex-a76 .tools/arm/python -m pytest $(DOT_PRODUCT_TESTS) $(PYTEST_ARGS)

estimate-arm: .venv/.dev .tools/arm/python .tools/llvm/bin/llvm-mca
	$(BIN)/python -m tests.arm.estimate

# Debian 12's has no model of a core like the Pi 5's.
.tools/llvm/bin/llvm-mca:
	$(CONDA) --prefix "$(CURDIR)/.tools/llvm" llvm-tools=20

.tools/arm/python: tests/arm/setup.sh requirements.lock | .venv/.dev
	tests/arm/setup.sh

test-homeassistant: .venv/.dev tools .tools/homeassistant/.done
	$(BIN)/python -m tests.homeassistant .tools/homeassistant/bin/python

.tools/homeassistant/.done: tests/homeassistant/requirements.txt | .venv/.dev tools
	$(CONDA) --prefix "$(CURDIR)/$(@D)" python=3.14
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --requirements $<
	@touch $@

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# WRITE=1 puts the tables in docs/figures.md. ONLY="step elm" runs those benchmarks alone.
bench reproduce soak: export ODDWATCH_DATA ?= $(realpath ../shared/data)
bench reproduce soak: .venv/.dev tools
	$(BIN)/python -m tests.benchmarks $(or $(ONLY),$@) $(if $(filter 1,$(WRITE)),--write)

# The tests also find these servers on PATH, and say so when they are missing.
tools:
	@if command -v micromamba >/dev/null && ! [ -x .tools/bin/mediamtx -a -x .tools/bin/mosquitto_passwd ]; then \
		$(CONDA) --prefix "$(CURDIR)/.tools" mosquitto mediamtx; \
	fi
	@if command -v micromamba >/dev/null && ! [ -x .tools/proxy/bin/nginx ]; then \
		$(CONDA) --prefix "$(CURDIR)/.tools/proxy" nginx; \
	fi

# For the tests of the web page, of the reports and of USB cameras, on Debian. It needs root.
browser:
	@command -v chromium >/dev/null && command -v cc >/dev/null || \
		{ apt-get update -qq && apt-get install -qq --no-install-recommends chromium gcc libc6-dev; }

report-picture: .venv/.dev
	$(BIN)/python -m tests.report_picture docs/report.png

web-picture: .venv/.dev
	$(BIN)/python -m tests.web_picture docs/web.png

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
