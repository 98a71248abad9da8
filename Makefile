# Each target sets up what it needs in $(VENV). For another Python: make test PYTHON=... VENV=...
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := setup.cfg setup.py build_backend.py $(shell find formats tracer -name '*.[ch]')
BENCHMARKS ?= hooks library vms emulators emulate more_than_time memory samplers files timeline report startup commands symbols host_stacks

.PHONY: demo test lint reference bench wheels

demo: $(VENV)/.has-demo
	$(BIN)/guestprof demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -n logical $(TESTS)

lint: $(VENV)/.has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache --no-logo

# Writes docs/api.md from the docstrings and guestprof.h.
reference: $(VENV)/.has-test
	$(BIN)/python docs/make_reference.py

bench: $(VENV)/.has-bench
	@$(BIN)/python --version
	@printf '| what | figure | target |\n|---|---|---|\n'
	@set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

# Into dist/. PYTHONS=3.12 and SYSTEMS=linux pick some.
wheels:
	.ci/wheels $(PYTHONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-test: EXTRA := [test]
$(VENV)/.has-bench: EXTRA := [bench]
$(VENV)/.has-demo $(VENV)/.has-test $(VENV)/.has-bench: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRA)'
	@touch $@

# The README's Game Boy ROM, with its symbol files beside it. It needs SDCC.
build/game.gb: $(wildcard fixtures/gameboy/*)
	mkdir -p build
	sdasgb -plosgff build/crt0.rel fixtures/gameboy/crt0.s
	sdcc -msm83 --debug -c fixtures/gameboy/game.c -o build/
	sdcc -msm83 --debug -bo1 -c fixtures/gameboy/b1.c -o build/
	sdcc -msm83 --debug -bo2 -c fixtures/gameboy/b2.c -o build/
	cd build && sdcc -msm83 --debug --no-std-crt0 --code-loc 0x200 --data-loc 0xC500 \
		-Wl-b_CODE_1=0x14000 -Wl-b_CODE_2=0x24000 -Wl-j crt0.rel game.rel b1.rel b2.rel -o game.ihx
	makebin -Z -yt 0x19 -yo 4 -yS build/game.ihx $@

# The README's firmware: two tasks on a Cortex-M3. It needs Arm's GCC.
build/firmware.elf: $(wildcard fixtures/cortex_m/*)
	mkdir -p build
	arm-none-eabi-gcc -mcpu=cortex-m3 -O2 -g -nostdlib -DROUNDS=20 -DPERIOD=16000 \
		-T fixtures/cortex_m/link.ld fixtures/cortex_m/tasks.c -lgcc -o $@
