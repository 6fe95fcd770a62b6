PYTHON ?= python3
BIN := .venv/bin
TORCH ?= torch==2.13.0
DEVICE ?= cuda
GPU_PYTHON ?= 3.12
WHEELS := $(wildcard .wheels/*.whl)
ON_DEVICES := tests/storage/test_devices.py tests/every/test_on_a_device.py
QUICK := tests/every tests/test_public_interface.py tests/core/test_known_answers.py \
	tests/core/test_drawn_cases.py tests/analysis/test_tables.py tests/files/test_read_text.py \
	tests/files/test_scan.py tests/cli/test_outputs.py -k "not (protocol or report_and_export or one_file)"

.PHONY: demo test test-long quick test-torch test-gpu gpu-wheels test-arm test-windows lint catalogue pictures site wheel benchmark

demo: .venv/installed
	$(BIN)/karhunen demo --report demo.html

# OpenBLAS's idle threads would spin on the core that the other worker needs, and without
# bytecode each process that a test starts would compile the package anew.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2

test: .venv/installed-dev
	$(PYTEST) --dist worksteal -m "not long"

test-long: .venv/installed-dev
	$(PYTEST) --dist worksteal -m long

# Between commits: R's answers, every estimator's example, and the two lists of names.
quick: .venv/installed-dev
	$(PYTEST) $(QUICK)

# PyTorch is large, so `make test` has a stand-in for it.
test-torch: .venv/installed-dev
	$(BIN)/python -m pip install -q $(TORCH)
	$(BIN)/python -c "import torch"
	TEST_DEVICES=torch $(PYTEST) $(ON_DEVICES)

# For a machine with a GPU and no network. `PYTHON` must have PyTorch, and may have CuPy. Whatever
# else it lacks comes from `.wheels/`, which `make gpu-wheels` fills on a machine with a network.
test-gpu:
	set -e; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; \
	$(if $(WHEELS),$(PYTHON) -m pip install -q --no-index --no-deps --target "$$place" $(WHEELS);) \
	export PYTHONPATH="src:$$place" TEST_DEVICES="$(if $(filter cpu,$(DEVICE)),torch,cuda cupy)"; \
	$(PYTHON) benchmarks/gpu.py $(DEVICE); \
	$(PYTHON) -m pytest -q -rs $(ON_DEVICES)

gpu-wheels: | $(BIN)/python
	rm -rf .wheels; $(BIN)/python -m pip wheel -q --no-deps -w .wheels .
	$(BIN)/python -m pip download -q -d .wheels --only-binary :all: --python-version $(GPU_PYTHON) \
		$(foreach glibc,17 24 27 28,--platform manylinux_2_$(glibc)_$(shell uname -m)) \
		--platform manylinux2014_$(shell uname -m) \
		"$$(ls .wheels/karhunen-*.whl)[gpu,tensor,xarray]" array-api-strict pytest
	rm .wheels/karhunen-*.whl

# The wheel on other systems, under emulation. `ARGS` may name other tests.
test-arm test-windows: test-%: .venv/installed-dev
	$(BIN)/python tools/emulate.py $* $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q tools/test_types.py
	$(BIN)/lint-imports

# After adding a method, a figure or a public name. Review what it changes.
catalogue: .venv/installed-dev
	$(BIN)/python tools/catalogue.py
	$(BIN)/python tests/test_public_interface.py
	PYTHONPATH=tests $(BIN)/python tests/every/keep_model.py
	$(BIN)/python tests/every/test_model_format.py

pictures: .venv/installed-dev
	$(BIN)/python tools/pictures.py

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
