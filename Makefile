# Each target sets up what it needs in $(VENV) and rebuilds what has changed. See docs/development.md.

PYTHON ?= python3
VENV ?= .venv
PARALLEL ?= --numprocesses=auto --maxprocesses=4 --dist=worksteal

RUN := $(abspath $(VENV))/bin/python
QUIET := --quiet --disable-pip-version-check
INSTALL := $(RUN) -m pip install $(QUIET)
# cython-lint looks for pycodestyle there.
export PATH := $(abspath $(VENV))/bin:$(PATH)

# The build generates the table_*.pxi files.
CYTHON := $(shell find dyngraph -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' ! -name 'table_*')
NATIVE := $(shell find dyngraph -name '*.h' -o -name '*.cpp')
TABLES := $(wildcard dyngraph/_core/tables/*.py)
# The stubs of the namespaces have no modules of their own. This is expanded in the recipe, after `stubs` has run.
STUBBED = $(subst /,.,$(basename $(shell find dyngraph -name '*.pyi' ! -name _operations.pyi)))

.PHONY: demo test test-libraries conformance test-emulated gpu-check test-gpu bench-gpu build-offline stubs lint docs bench build torch cupy mpi transformers clean
.NOTPARALLEL:

demo: build $(VENV)/has-examples
	$(RUN) examples/train_cnn.py $(ARGS)

test: build $(VENV)/has-test
	$(RUN) -m pytest $(PARALLEL) $(ARGS)

conformance: build torch $(VENV)/has-test
	$(RUN) tests/opinfo.py --checks values,grad,gradgrad,values-complex,grad-complex,jvp,vmap --at-least 0.9 --no-wrong $(ARGS)

test-emulated: build $(VENV)/has-test
	PYTHONPATH="$(CURDIR)/tests/emulator:$(CURDIR)" $(RUN) -m pytest $(PARALLEL) -k cuda --require-cuda=emulated $(ARGS)

# The libraries go into a linked environment, where pip must not bring PyTorch. Another adds PyTorch in front of them.
LINKED := $(abspath build/libraries$(if $(WIDER),-wider)/linked)
WITH_TORCH := $(dir $(LINKED))torch
LIBRARIES := $(patsubst %,tests/libraries/requirements-%.txt,applied scientific $(if $(WIDER),wider))
site = "$$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"

test-libraries: build $(VENV)/has-test $(WITH_TORCH)/ready
	DYNGRAPH_LINKED_PYTHON=$(LINKED)/bin/python DYNGRAPH_TORCH_PYTHON=$(WITH_TORCH)/bin/python \
		$(RUN) -m pytest tests/libraries/test_libraries.py --numprocesses=2 --dist=worksteal \
		$(if $(WIDER),,-k 'not jobs_wider') $(ARGS)
	$(if $(ARGS),,PYTHONDONTWRITEBYTECODE= $(LINKED)/bin/python -m pytest tests/compat/test_launching.py -k trains_on_two)

$(LINKED)/ready: $(LIBRARIES) pyproject.toml | build
	$(RUN) -m venv --clear $(LINKED)
	pwd > $(call site,$(LINKED))/dyngraph.pth
	$(RUN) tools/requirements.py build tensorboard vision mpi > $(LINKED)/requirements.txt
	$(LINKED)/bin/python -m pip install $(QUIET) -r $(LINKED)/requirements.txt pytest
	$(LINKED)/bin/python -m dyngraph link
	$(LINKED)/bin/python -m pip install $(QUIET) --no-compile $(addprefix -r ,$(LIBRARIES))
	@touch $@

$(WITH_TORCH)/ready: $(LINKED)/ready
	$(RUN) -m venv --clear $(WITH_TORCH)
	$(WITH_TORCH)/bin/python -m pip install $(QUIET) --no-compile torch==2.13.0
	$(WITH_TORCH)/bin/python -m pip install $(QUIET) --no-compile --no-deps torchvision==0.28.0
	printf '%s\n' "$(CURDIR)" $(call site,$(LINKED)) > $(call site,$(WITH_TORCH))/libraries.pth
	@touch $@

# These install nothing, so they need no network. $(VENV), or else $(PYTHON), must have what docs/development.md lists.
INSTALLED = $(if $(wildcard $(RUN)),$(RUN),$(PYTHON))

gpu-check:
	$(INSTALLED) tools/gpu_check.py $(ARGS)

test-gpu: build-offline
	PYTHONPATH="$(CURDIR)" $(INSTALLED) -m pytest -k cuda --require-cuda=real $(ARGS)

bench-gpu: build-offline
	PYTHONPATH="$(CURDIR)" $(INSTALLED) benchmarks/compare.py --device cuda $(ARGS)

build-offline:
	@mkdir -p build && $(INSTALLED) setup.py build_ext --inplace > build/log 2>&1 || { cat build/log; exit 1; }

stubs: build
	$(RUN) tools/stubs.py

lint: stubs $(VENV)/has-lint
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	@echo cython-lint && cython-lint $(CYTHON)
	$(RUN) -m mypy
	@$(RUN) tools/stubs.py --allowlist > build/stubtest-allowlist
	@echo stubtest && $(RUN) -m mypy.stubtest --mypy-config-file pyproject.toml --concise \
		--allowlist build/stubtest-allowlist --ignore-unused-allowlist --ignore-missing-stub --ignore-disjoint-bases $(STUBBED)
	$(RUN) tools/check_imports.py
	$(RUN) tools/reference.py --check

docs: build $(VENV)/has-lint
	$(RUN) tools/reference.py
	$(RUN) tools/promises.py

bench: build torch
	$(RUN) benchmarks/compare.py $(WORKLOADS) $(ARGS)

build: build/up-to-date

# The oracle of the tests and the peer of the benchmarks.
torch: $(VENV)/ready
	$(INSTALL) torch==2.13.0

# Enough to compile the CUDA kernels and to check the calls into CuPy and cuDNN's front end, with no GPU.
cupy: $(VENV)/ready
	$(INSTALL) 'cupy-cuda13x>=14.2,<15' 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cublas==13.*' 'nvidia-nccl-cu13>=2.27.7,<3' \
		'nvidia-cudnn-frontend==1.23.*'

# The system must have an MPI library, such as Open MPI.
mpi: $(VENV)/has-mpi

# The oracle of the GPT-2 example.
transformers: torch
	$(INSTALL) transformers

clean:
	rm -rf build dist *.egg-info .*_cache
	find dyngraph \( -name '*.so' -o -name 'table_*.p??' -o -name _operations.pyi \) -delete
	rm -f $(addprefix dyngraph/_core/,tensor.pyi ops/pointwise/functions.pyi ops/pointwise/activations.pyi)

# The .pth file makes the checkout importable from anywhere, as an editable install would.
$(VENV)/ready:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed; set PYTHON=")'
	test -x $(RUN) || $(PYTHON) -m venv $(VENV)
	pwd > "$$($(RUN) -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/dyngraph.pth"
	@touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/ready
	$(RUN) tools/requirements.py $* > $@.txt
	$(INSTALL) -r $@.txt
	@touch $@

# setuptools does not notice changed compiler flags. The stamp dates from the start, so an edit meanwhile counts.
build/up-to-date: setup.py $(CYTHON) $(NATIVE) $(TABLES) $(VENV)/has-build
	@echo "Building the core, which takes a few minutes the first time"
	@mkdir -p build && touch $@.new
	@$(RUN) setup.py build_ext --inplace $(if $(filter setup.py,$?),--force) > build/log 2>&1 || { cat build/log; exit 1; }
	@$(RUN) -m compileall -q dyngraph
	@mv $@.new $@

include tools/variants.mk
