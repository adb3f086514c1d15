# `make demo` and `make test` set up .venv, and say what the system lacks for that.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
STUBS_ENV ?= build/stubs-env

C_FILES := $(shell find runtime_c tests examples benchmarks -name '*.[ch]' 2>/dev/null)
RUNTIME_FILES := $(filter runtime_c/%,$(C_FILES))
STRICT := -std=c99 -pedantic -O2 -Wall -Wextra -Wconversion -Wcast-qual -Wshadow \
	-Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror

.PHONY: demo demo-tools test test-slow build lint format strict-c stubs check-stubs check-packages clean

# Builds firmware with a wrong kernel, boots it in QEMU, and attaches as through a debug probe.
# The last line fails unless nodestep found that kernel.
demo: demo-tools build
	$(BIN)/python examples/firmware/build.py build/firmware.elf --wrong-kernel 2
	$(BIN)/nodestep compare -t qemu:mps2-an386 --elf build/firmware.elf | tee build/demo.txt
	@grep -q '^First wrong: node 2 ' build/demo.txt

demo-tools:
	@$(PYTHON) tools/check_tools.py --emulator

test: build $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto -m "not slow" $(PYTEST_ARGS)

test-slow: build $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto --dist worksteal -m slow $(PYTEST_ARGS)

build: build/.runtime

lint: $(VENV)/.has-lint $(VENV)/.has-test strict-c check-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tools/check_structure.py
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/buf lint proto
	$(BIN)/buf format --diff --exit-code proto

format: $(VENV)/.has-lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	@$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/buf format --write proto

# These need a cross compiler or a model, so the tests build them.
CROSS_ONLY := $(addprefix runtime_c/ports/,microbit/% riscv32-virt/% shared/% template/%) \
	runtime_c/tvm/tvm_library.c runtime_c/reproduce/% \
	runtime_c/kernels/tuned/dsp/% runtime_c/kernels/tuned/neon/%
STRICT_SOURCES := $(filter-out $(CROSS_ONLY),$(filter %.c,$(RUNTIME_FILES)))
strict-c: $(STRICT_SOURCES:%.c=build/strict/%.o)

build/strict/%.o: %.c $(filter %.h,$(RUNTIME_FILES))
	@mkdir -p $(@D)
	@$(CC) $(STRICT) -DNS_FRAME_BYTES=512 -Iruntime_c/include -Iruntime_c/kernels -c $< -o $@

stubs: $(STUBS_ENV)/.ready
	$(STUBS_ENV)/bin/python tools/generate_stubs.py

check-stubs: $(STUBS_ENV)/.ready
	$(STUBS_ENV)/bin/python tools/generate_stubs.py --check

# Give the oldest Python first, as in: make check-packages PYTHONS="python3.10 python3.13"
check-packages: build $(VENV)/.has-lint $(VENV)/.has-test
	$(BIN)/python tools/check_packages.py $(PYTHONS)

clean:
	rm -rf build $(VENV) server/nodestep_server/*.so *.egg-info

$(VENV)/.has-nodestep: pyproject.toml setup.py
	test -x $(BIN)/python || { $(PYTHON) tools/check_tools.py && $(PYTHON) -m venv $(VENV); }
	$(PIP) install 'setuptools>=77' --editable .
	touch $@

$(VENV)/.has-%: $(VENV)/.has-nodestep
	$(PIP) install --editable '.[$*]'
	touch $@

build/.runtime: $(VENV)/.has-nodestep $(RUNTIME_FILES) tools/build_runtime.py
	NODESTEP_REQUIRE_RUNTIME=1 $(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

$(STUBS_ENV)/.ready:
	$(PYTHON) -m venv $(STUBS_ENV)
	$(STUBS_ENV)/bin/python -m pip --disable-pip-version-check --quiet install grpcio-tools==1.66.2
	touch $@
