# `scripts/setup` installs what these targets need; docs/contributing.md describes them.

PREFIX ?= /usr/local
DESTDIR ?=
# Passed on to pytest: make test PYTEST_FLAGS='-k overflow'
PYTEST_FLAGS ?=

# Ubuntu 24.04 keeps its newer Rust off the PATH, and sudo drops rustup's.
export PATH := $(addsuffix :,$(wildcard /usr/lib/rust-1.85/bin))$(PATH):$(HOME)/.cargo/bin
VENV := build/venv/bin
HOST := $(shell uname -m)-unknown-linux-gnu
ARM64 := aarch64-unknown-linux-gnu
STATIC := -C target-feature=+crt-static
# Debian 13's libelf.a uses functions that it does not hold, so there libelf is built from source.
LIBELF_SYMBOLS = nm "$$(cc -print-file-name=libelf.a)" 2>/dev/null | grep -o '. eu_search_tree_init'
FEATURES = $(if $(filter U,$(shell $(LIBELF_SYMBOLS) | sort | head -n 1)),--features vendored-libelf)
# Everything is built for one target and profile, so that each dependency is compiled once. Naming
# the target keeps the static linking away from build scripts and macros.
CARGO = RUSTFLAGS='$(STATIC)' cargo $(1) --locked --release $(FEATURES) --target $(HOST)
UNOPTIMIZED := $(foreach setting,opt-level=0 overflow-checks=true debug-assertions=true, \
	--config profile.release.package.uringtop.$(setting))
# Status 5 says that PYTEST_FLAGS selected no test of this group.
PYTEST = $(if $(PYTEST_FLAGS),sh -c '"$$@" || [ $$? = 5 ]' sh) scripts/as-root $(VENV)/pytest $(PYTEST_FLAGS)
SOURCES := Makefile Cargo.toml Cargo.lock $(shell find cli $(wildcard bpf) -type f)
# Lists the project's files that match the patterns after it.
FILES := git ls-files --cached --others --exclude-standard --
SCRIPTS = $$(git grep --untracked -lE '^($(1))' -- .ci packaging scripts bench tests workloads ':!*.md' ':!*.py')
PYTHON_SCRIPTS = $(call SCRIPTS,.!/usr/bin/env python3)
SHELL_SCRIPTS = $(call SCRIPTS,.!/.*[ /](ba)?sh$$|. shellcheck shell=)

.PHONY: build build-arm64 workloads workloads-arm64 soak bench install dist clean
.PHONY: check test-rust test-host test test-all
.PHONY: lint lint-rust lint-c lint-python lint-shell
.DELETE_ON_ERROR:

build: build/uringtop
build-arm64: build/arm64/uringtop

build/uringtop: $(SOURCES)
	$(call CARGO,build) --target-dir build/cargo
	install -D build/cargo/$(HOST)/release/uringtop $@

build/arm64/uringtop: $(SOURCES)
	cross=$$(scripts/fetch arm64) && \
	RUSTC="$$cross/rustc" RUSTFLAGS="$(STATIC) -L $$cross/usr/lib/aarch64-linux-gnu" \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CFLAGS_aarch64_unknown_linux_gnu="-isystem $$cross/usr/include" \
	cargo build --locked --release --target $(ARM64) --target-dir build/arm64/cargo
	install -D build/arm64/cargo/$(ARM64)/release/uringtop $@

workloads:
	$(MAKE) -C workloads

workloads-arm64:
	cross=$$(scripts/fetch arm64) && $(MAKE) -C workloads arm64 \
		ARM64_FLAGS="-isystem $$cross/usr/include -L$$cross/usr/lib/aarch64-linux-gnu"

check: lint test-rust build workloads
	WITHOUT_ROOT=1 $(VENV)/pytest --numprocesses=auto -rfE -m 'not soak and not guest' $(PYTEST_FLAGS)

test-rust:
	$(call CARGO,test) $(UNOPTIMIZED)

# Most tests spend half of their time asleep, and an emulated guest uses one core.
test-host: GUESTS = not guest
test: GUESTS = (not guest or oldest_kernel)
test-all: GUESTS = (guest or not guest)
test-all: workloads-arm64
test-host test test-all: lint test-rust build workloads dist
	$(PYTEST) --numprocesses=$$((2 * $$(nproc))) --dist=loadgroup -m 'not soak and not alone and $(GUESTS)'
	$(PYTEST) -m 'not soak and alone'

soak: build build-arm64 workloads workloads-arm64
	$(PYTEST) -m soak
	scripts/soak

bench: build workloads
	scripts/as-root bench/run

lint: lint-shell lint-c lint-python lint-rust

lint-shell:
	shellcheck --external-sources $(SHELL_SCRIPTS)

lint-c:
	$(FILES) '*.c' '*.h' | xargs clang-format --dry-run --Werror

# Scripts have no suffix, so ruff and mypy have to be told of them.
lint-python:
	$(VENV)/ruff check . $(PYTHON_SCRIPTS)
	$(VENV)/ruff format --check . $(PYTHON_SCRIPTS)
	$(VENV)/mypy $$($(FILES) '*.py' ':!tests' ':!lab/tests' ':!notebooks') $(PYTHON_SCRIPTS)

# The Rust workloads are projects of their own, too slow to compile for every check.
lint-rust:
	cargo fmt --check
	$(FILES) 'workloads/*/src/main.rs' | xargs -r rustfmt --check --edition 2024
	$(call CARGO,clippy) --all-targets -- -D warnings

install: build/uringtop
	packaging/install build/uringtop '$(PREFIX)' '$(DESTDIR)'

dist: build/uringtop build/arm64/uringtop
	packaging/dist

clean:
	rm -rf build
