# Each target sets up what it needs in .venv. `make test ARGS="-k conv"` passes arguments on.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/release
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

sources = $(shell find $(1) -name build -prune -o -type f \( $(foreach end,$(2),-name '*.$(end)' -o) -false \) -print)

# Two test processes share even two cores well, because most tests run on one thread.
PYTEST = -m pytest -n 2 --dist loadfile
# The tests that reach the compiled code, without those that only start other programs.
OTHER_TESTS = examples portability project files/test_datasets.py training/test_distributed.py
# ASan's own memory would be counted by the first five, its allocator may hang in a fork beside a busy thread,
# it must be preloaded before any other library, and a variant's environment has no MPI library.
UNSUITED = little_memory or memory_cap or memory_grows or memory_levels or exceeds_memory or forking_while or cpu_quota or communicator
NATIVE_TESTS = -m "not slow and not huge" -k "not ($(UNSUITED))" $(addprefix --ignore=tests/,$(OTHER_TESTS))

.PHONY: demo test test-slow test-huge test-sanitized test-avx512 test-arm test-oldest bench lint format install clean
.PRECIOUS: $(VENV)/.has-%

demo: install $(VENV)/.has-demo
	$(BIN)/python examples/digits.py

test: install $(VENV)/.has-test
	$(BIN)/python $(PYTEST) -m "not slow and not huge" $(ARGS)

test-slow: install $(VENV)/.has-test
	$(BIN)/python $(PYTEST) -m "slow and not huge" $(ARGS)

test-huge: install $(VENV)/.has-test
	$(BIN)/python -m pytest -m huge $(ARGS)

# These two need Clang, with its OpenMP and sanitizer libraries.
CLANG_BUILD = -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS=-O1 -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
BEST_ISA = $(shell $(BIN)/python -c "import pyneural._core as core; print(core.isa)")

test-sanitized: install $(VENV)/.has-test
	tests/portability/variant.sh build/sanitized $(CLANG_BUILD) -DPYNEURAL_SANITIZE=ON -DPYNEURAL_ISAS=$(BEST_ISA)
	LD_PRELOAD="$$(clang++ -print-file-name=libclang_rt.asan-$$(uname -m).so) libstdc++.so.6" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	build/sanitized/venv/bin/python $(PYTEST) --capture=sys $(NATIVE_TESTS) $(ARGS)

test-avx512: $(VENV)/.has-test
	tests/portability/variant.sh build/avx512 $(CLANG_BUILD) \
	  -DCMAKE_PROJECT_INCLUDE=$(abspath tests/portability/emulated_avx512/build.cmake)
	build/avx512/venv/bin/python $(PYTEST) $(NATIVE_TESTS) $(ARGS)

test-arm: install
	tests/portability/arm.sh build/arm -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON $(ARGS)

test-oldest:
	PIP_CONSTRAINT=$(abspath tests/portability/oldest.txt) \
	$(MAKE) test PYTHON=python3.10 VENV=build/oldest/venv BUILD=build/oldest

bench: install $(VENV)/.has-bench
	$(BIN)/python -m bench $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(call sources,$(wildcard csrc bench examples tests),h cpp)
	$(BIN)/cython-lint $(call sources,$(wildcard pyneural examples tests),pyx pxd)
	$(BIN)/mypy

format: $(VENV)/.has-lint
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(call sources,$(wildcard csrc bench examples tests),h cpp)

install: $(VENV)/.installed

clean:
	rm -rf build dist $(VENV)

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

$(VENV)/.has-%: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# An editable install, whose build folder is kept so that only what changed is compiled again.
$(VENV)/.installed: $(VENV)/.has-build CMakeLists.txt $(call sources,csrc pyneural,h cpp pyx pxd)
	@echo "Compiling pyneural. The first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable . -Cbuild-dir=$(BUILD) $(BUILD_OPTIONS)
	touch $@
