PYTHON ?= python3
BIN := .venv/bin
QUICK := tests/every tests/test_public_interface.py tests/core/test_known_answers.py \
	tests/core/test_drawn_cases.py tests/analysis/test_tables.py tests/files/test_read_text.py \
	tests/files/test_scan.py tests/cli/test_outputs.py -k "not (protocol or report_and_export or one_file)"

.PHONY: demo test quick test-torch test-gpu test-arm test-windows lint catalogue site wheel benchmark

demo: .venv/installed
	$(BIN)/karhunen demo --report demo.html

# OpenBLAS's idle threads would spin on the core that the other worker needs, and without
# bytecode each process that a test starts would compile the package anew.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2

test: .venv/installed-dev
	$(PYTEST) --dist worksteal

# Between commits: R's answers, every estimator's example, and the two lists of names.
quick: .venv/installed-dev
	$(PYTEST) $(QUICK)

# PyTorch is large, so `make test` skips its tests unless it is there.
test-torch: .venv/installed-dev
	$(BIN)/python -m pip install -q torch
	$(BIN)/pytest -q tests/storage/test_devices.py

# The wheel on other systems, under emulation. `ARGS` may name other tests.
test-arm test-windows: test-%: .venv/installed-dev
	$(BIN)/python tools/emulate.py $* $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After adding a method, a figure or a public name. Review what it changes.
catalogue: .venv/installed-dev
	$(BIN)/python tools/catalogue.py
	$(BIN)/python tests/test_public_interface.py
	PYTHONPATH=tests $(BIN)/python tests/every/keep_model.py
	$(BIN)/python tests/every/test_model_format.py

site: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# Installs the wheel, without extras, outside the checkout, and makes a report from there.
wheel: | $(BIN)/python
	set -e; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; \
	$(BIN)/python -m pip wheel -q --no-deps -w "$$place" .; \
	$(BIN)/python -m venv "$$place/env"; cd "$$place"; \
	env/bin/python -m pip install -q --no-compile karhunen-*.whl; \
	env/bin/karhunen demo --report demo.html > /dev/null; test -s demo.html

benchmark: .venv/installed-dev
	$(BIN)/python benchmarks/speed.py karhunen:PCA

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
