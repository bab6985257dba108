# Each target installs what it needs. To run some benchmark rows only: make bench ROWS="shell check"

.PHONY: wheel deb test-install test-threads
.PHONY: build demo test test-sanitize test-examples test-shared test-clusters lint format fuzz bench bench-clusters clean
.NOTPARALLEL:

export PATH := $(CURDIR)/.toolchain/bin:$(PATH)

CXX_FILES = $(shell find packaging src tests -name '*.cpp' -o -name '*.hpp' -o -name '*.h')
# Through env, since make 4.3 looks for a program in the PATH that it was started with.
CMAKE = env cmake
CONFIGURE = $(CMAKE) --log-level=WARNING --preset
# Clang must use GCC 16's standard library, wherever that is installed.
WITH_GCC_LIBRARY = -DCMAKE_CXX_FLAGS="--gcc-install-dir=$$(dirname "$$(g++ -print-libgcc-file-name)")"
# $(call against,DIRECTORY) prefixes a command that exercises the program built in DIRECTORY.
against = PATH="$(CURDIR)/.venv/bin:$$PATH" COGWAY_BINARY="$(CURDIR)/$(1)/cogway" \
	UV_PYTHON_DOWNLOADS=never

# $(call test_preset,PRESET,DIRECTORY)
define test_preset
	@scripts/setup build browser venv
	$(CONFIGURE) $(1)
	$(CMAKE) --build $(2) --target cogway cogway_tests
	@rm -f $(2)/sanitizer-report.*
	$(call against,$(2)) $(2)/cogway_tests --gtest_brief=1
	$(call against,$(2)) pytest -n 2 tests/e2e
	$(call against,$(2)) pytest -n 2 tests/page
	@! grep -s '' $(2)/sanitizer-report.*
endef

build:
	@scripts/setup build
	$(CONFIGURE) release
	$(CMAKE) --build build --target cogway

wheel: build
	@scripts/setup wheel venv
	$(CMAKE) --build build --target cogway_portable
	rm -f build/dist/*.whl
	.venv/bin/python -m build --wheel --outdir build/dist \
		-Ccmake.define.COGWAY_BUILT_PROGRAM="$(CURDIR)/build/cogway_portable" \
		-Cwheel.tags=py3-none-manylinux_2_28_x86_64

deb: build
	@scripts/setup deb
	rm -f build/dist/*.deb
	env cpack --config build/CPackConfig.cmake -B build/deb
	mkdir -p build/dist && mv build/deb/*.deb build/dist

demo: export COGWAY_HOME = $(CURDIR)/build/demo-home
demo: build
	build/cogway run examples/digits/pipeline.py
	@printf '\nOnce more. Nothing has changed, so the steps come from the cache.\n\n'
	build/cogway run examples/digits/pipeline.py

test:
	$(call test_preset,release,build)

test-sanitize: export COGWAY_SEEDS = 300
test-sanitize:
	$(call test_preset,sanitize,build/sanitize)

test-threads: export COGWAY_SEEDS = 300
test-threads:
	$(call test_preset,sanitize-threads,build/sanitize-threads)

# The first run downloads PyTorch. To train some only: make test-examples EXAMPLES="speaker gpt2"
test-examples: build
	@scripts/setup venv
	$(call against,build) pytest --timeout 1800 $(or $(EXAMPLES:%=tests/examples/test_%.py),tests/examples)

test-install: wheel deb
	@scripts/setup install-tests
	$(call against,build) pytest -n 2 --dist loadfile tests/install

# Needs the corpus and the testbed in ../shared.
test-shared: build
	@scripts/setup venv
	$(call against,build) pytest -n 2 tests/corpus tests/buckets tests/vertex
	$(call against,build) pytest tests/containers

# These two use the clusters that kubectl and sbatch lead to. For the testbed's: scripts/with-testbed make ...
test-clusters: build
	@scripts/setup clusters venv
	$(call against,build) pytest -n 4 tests/clusters $(OPTIONS)

bench-clusters: build
	@scripts/setup bench venv
	$(call against,build) python -m bench.clusters $(TARGETS)

lint:
	@scripts/setup build lint venv
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	env npm --prefix web run --silent lint
	@echo clang-format; clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(CONFIGURE) lint $(WITH_GCC_LIBRARY)
	$(CMAKE) --build build/lint --target $(foreach each,core launcher tests,CMakeFiles/cogway_$(each).dir/cmake_pch.hxx.pch)
	@echo clang-tidy; printf '%s\n' $(filter %.cpp,$(CXX_FILES)) | \
		xargs -P 2 -n 1 clang-tidy-22 -p build/lint --quiet --warnings-as-errors='*'

format:
	@scripts/setup build lint venv
	env npm --prefix web run --silent format
	.venv/bin/ruff check --select I --fix
	.venv/bin/ruff format
	@echo clang-format; clang-format-22 -i $(CXX_FILES)

# To fuzz some subjects only, or not for ten minutes each: make fuzz SUBJECTS=skypilot FUZZ_SECONDS=60
fuzz:
	@scripts/setup build fuzz
	$(CONFIGURE) fuzz $(WITH_GCC_LIBRARY)
	$(CMAKE) --build build/fuzz
	scripts/fuzz $(SUBJECTS)

bench: build
	@scripts/setup bench browser venv
	$(call against,build) python -m bench $(ROWS)

clean:
	rm -rf build .toolchain .venv web/node_modules
