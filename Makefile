# `make demo` and `make test` need only Python 3.10 or later and a C compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
STUBS_ENV ?= build/stubs-env

C_FILES := $(shell find runtime_c tests examples benchmarks -name '*.[ch]' 2>/dev/null)
RUNTIME_FILES := $(filter runtime_c/%,$(C_FILES))
STRICT := -std=c99 -pedantic -O2 -Wall -Wextra -Wconversion -Wcast-qual -Wshadow \
	-Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror

.PHONY: demo test test-slow build lint format strict-c stubs check-stubs check-packages clean

# compare exits with 1 when it finds the planted bug. Without the emulator, build.py says what to install.
demo: build
	$(BIN)/nodestep run examples/digits/digits.tflite -i examples/digits/seven.npy
	$(BIN)/python examples/step_through.py
	if $(BIN)/python examples/firmware/build.py build/firmware.elf --wrong-kernel 2; then \
		$(BIN)/nodestep compare -t qemu:mps2-an386 --elf build/firmware.elf; test $$? = 1; fi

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
check-packages: $(VENV)/.has-lint
	$(BIN)/python tools/check_packages.py $(PYTHONS)

clean:
	rm -rf build $(VENV) server/nodestep_server/*.so *.egg-info

$(VENV)/.has-nodestep: pyproject.toml setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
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
