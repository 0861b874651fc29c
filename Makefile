# Each target sets up what it needs in .venv. `make test ARGS="-k conv"` passes arguments on.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

sources = $(shell find $(1) -name build -prune -o -type f \( $(foreach end,$(2),-name '*.$(end)' -o) -false \) -print)

.PHONY: demo test test-slow test-huge bench lint format install clean
.PRECIOUS: $(VENV)/.has-%

demo: install $(VENV)/.has-demo
	$(BIN)/python examples/digits.py

test: install $(VENV)/.has-test
	$(BIN)/pytest -m "not slow and not huge" $(ARGS)

test-slow: install $(VENV)/.has-test
	$(BIN)/pytest -m "slow and not huge" $(ARGS)

test-huge: install $(VENV)/.has-test
	$(BIN)/pytest -m huge $(ARGS)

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
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable . -Cbuild-dir=build/release $(BUILD_OPTIONS)
	touch $@
