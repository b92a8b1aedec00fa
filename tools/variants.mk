# The package built in other ways. Each build has a folder of its own under build/, and leaves the checkout's alone.

MICROMAMBA ?= micromamba
CONDA_CREATE = $(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge

# $(call build-apart,FOLDER,PYTHON). The compiler and its flags come from the environment.
build-apart = $(2) setup.py build --build-base $(1) --build-lib $(1)/lib > $(1)/log 2>&1 || { cat $(1)/log; exit 1; }
# Run from a build's lib/, which makes that the copy under test.
PYTEST = -m pytest -p no:cacheprovider

.PHONY: package package-all sanitize sanitize-memory sanitize-threads test-clang test-newest test-oldest test-arm

package: $(VENV)/has-build $(VENV)/has-package
	$(RUN) tools/check_package.py wheel

package-all: $(VENV)/has-build $(VENV)/has-package
	$(RUN) tools/check_package.py wheel sdist git

sanitize: sanitize-memory sanitize-threads

# Python is not instrumented, so GCC's run-time library is loaded before it. Freelists would hide a use after free.
preload = LD_PRELOAD="$$(g++ -print-file-name=$(1)) $$(g++ -print-file-name=libstdc++.so)"
MEMORY_FLAGS = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -DCYTHON_USE_FREELISTS=0
# A report ends the process, and would be lost with output that pytest had captured by descriptor.
SANITIZED = $(RUN) $(PYTEST) --capture=sys -m 'not measures_memory'

sanitize-memory: $(VENV)/has-build $(VENV)/has-test
	@mkdir -p build/asan
	CC=gcc CXX=g++ CPPFLAGS='$(MEMORY_FLAGS)' $(call build-apart,build/asan,$(RUN))
	cd build/asan/lib && $(call preload,libasan.so) PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1 \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 $(SANITIZED) $(CURDIR)/tests $(PARALLEL) $(ARGS)

# The test that is left out races on a tensor's elements on purpose.
THREADED = (thread or determinism or test_large or test_dense_methods) and not change_from_a_thread
# ThreadSanitizer needs fixed addresses, and cannot follow the threads of OpenBLAS or PyTorch.
sanitize-threads: $(VENV)/has-build $(VENV)/has-test
	@mkdir -p build/tsan
	CC=gcc CXX=g++ CPPFLAGS=-fsanitize=thread $(call build-apart,build/tsan,$(RUN))
	cd build/tsan/lib && setarch --addr-no-randomize env $(call preload,libtsan.so) OPENBLAS_NUM_THREADS=1 \
		MKL_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
		$(SANITIZED) $(CURDIR)/tests -k '$(THREADED)' $(ARGS)

test-clang: $(VENV)/has-build $(VENV)/has-test
	@mkdir -p build/clang
	CC=clang CXX=clang++ $(call build-apart,build/clang,$(RUN))
	cd build/clang/lib && $(RUN) $(PYTEST) $(CURDIR)/tests $(PARALLEL) $(ARGS)

NEWEST = $(CURDIR)/build/newest/env/bin/python

test-newest:
	test -x $(NEWEST) || $(CONDA_CREATE) --prefix $(CURDIR)/build/newest/env python pip
	$(NEWEST) tools/requirements.py build test > build/newest/requirements.txt
	$(NEWEST) -m pip install --quiet -r build/newest/requirements.txt
	$(call build-apart,build/newest,$(NEWEST))
	cd build/newest/lib && $(NEWEST) $(PYTEST) $(CURDIR)/tests $(PARALLEL) $(ARGS)

# The core does not use NumPy's C API, so the checkout's build serves.
test-oldest: build $(VENV)/has-test
	$(INSTALL) --upgrade --no-deps --target build/oldest $$($(RUN) tools/requirements.py oldest)
	PYTHONPATH="$(CURDIR)/build/oldest" $(RUN) -m pytest $(PARALLEL) $(ARGS)

# Only Python is emulated. It runs setup.py, which finds Cython's output ready and calls the native cross compiler.
ARM = $(CURDIR)/build/arm
ARM_PYTHON = qemu-aarch64 -L /usr/aarch64-linux-gnu $(ARM)/env/bin/python
ARM_COMPILERS = CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ CFLAGS=-DNDEBUG CXXFLAGS=-DNDEBUG \
	LDSHARED='aarch64-linux-gnu-gcc -shared' LDCXXSHARED='aarch64-linux-gnu-g++ -shared'

$(ARM)/ready: pyproject.toml $(VENV)/ready
	test -d $(ARM)/env || $(CONDA_CREATE) --prefix $(ARM)/env --platform linux-aarch64 python=3.11
	$(RUN) tools/requirements.py build > $(ARM)/requirements.txt
	$(INSTALL) --upgrade --target $(ARM)/packages --python-version 3.11 --only-binary :all: \
		--platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 -r $(ARM)/requirements.txt
	@touch $@

test-arm: build $(VENV)/has-test $(ARM)/ready
	$(ARM_COMPILERS) PYTHONPATH=$(ARM)/packages $(call build-apart,$(ARM),$(ARM_PYTHON))
	DYNGRAPH_OTHER_PYTHON='env PYTHONPATH=$(ARM)/lib:$(ARM)/packages $(ARM_PYTHON)' \
		$(RUN) -m pytest tests/test_other_machine.py $(ARGS)
