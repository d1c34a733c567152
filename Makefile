# Each target installs the Debian packages that it lacks. Binaries land in build/bin.
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
BENCH_FLAGS ?=
FUZZ_SECONDS ?= 600
# Clang would otherwise take the standard library of Debian's GCC 12. It takes the linker from there
# too, and conda-forge's needs --sysroot=/ to find the dependencies of Debian's libraries.
GCC_INSTALL_DIR = $(realpath $(dir $(shell $(CXX) -print-libgcc-file-name)))
SANITIZED = -DCMAKE_CXX_COMPILER=clang++-22 -DKLPLAN_TESTS=ON -DKLPLAN_SANITIZE=ON \
  -DCMAKE_CXX_FLAGS="--gcc-install-dir=$(GCC_INSTALL_DIR) --sysroot=/"

.PHONY: build demo test sanitize fuzz races interop lint format bench package clean

# $(call compile,PACKAGE_KINDS,CMAKE_OPTIONS,TARGETS[,SUBFOLDER])
define compile
@hash cmake $(CXX) || { echo "klplan requires GCC 16 and CMake 4.4. See docs/install.md." >&2; exit 1; }
@deploy/install-packages $(1)
@cmake -S . -B build$(4) -G Ninja --log-level=WARNING $(2) $(CMAKE_FLAGS)
@cmake --build build$(4) --parallel $(JOBS) --target $(3)
endef

build:
	$(call compile,build,,klplan klplan-server)

demo: build
	@examples/run pendulum

test:
	$(call compile,build test,-DKLPLAN_TESTS=ON,all)
	@ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error

sanitize:
	$(call compile,build test sanitize,$(SANITIZED),all,/sanitize)
	@tests/check-sanitized --parallel $(JOBS)

fuzz: build
	$(call compile,build test sanitize,$(SANITIZED) -DKLPLAN_FUZZ=ON,klplan-fuzz,/fuzz)
	@tests/fuzz/run $(FUZZ_SECONDS)

races:
	$(call compile,build test,-DKLPLAN_TESTS=ON,store_race_tests)
	@tests/store/check-races

interop: build
	@deploy/install-packages interop
	@tools/conda-run tests/interop/interop.txt pytest --quiet tests/interop

lint:
	$(call compile,build test lint,-DKLPLAN_TESTS=ON,klplan_services)
	@tools/lint

format:
	@deploy/install-packages lint
	@tools/lint --format

bench:
	$(call compile,build test,-DKLPLAN_TESTS=ON,klplan klplan-server klplan-bench klplan-loop-timing)
	@tools/conda-run tests/benchmarks/peers.txt python tests/benchmarks/run.py $(BENCH_FLAGS)

package:
	$(call compile,build package,,klplan klplan-server)
	@cd build && cpack

clean:
	rm -rf build
