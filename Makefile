# Recipes run with the toolchain on their path, and each target installs what it needs.
SHELL := scripts/shell
.NOTPARALLEL:
.PHONY: build binaries optimized dist setup setup-all setup-tests env lint test chaos soak demo bench bench-peers bench-languages plugins conformance fuzz compat-record

RUST_GUESTS := guest-sdk/rust/Cargo.toml guest-sdk/python/native/Cargo.toml plugins/Cargo.toml tests/plugins/Cargo.toml tests/plugins/suite/rust/Cargo.toml
# Most tests wait for much of their time, so several run at once.
AT_ONCE ?= 4
ON_OPTIMIZED := WEIR_BINARY=$(CURDIR)/target/release/weir cargo checked-test --locked

# Leaves target/release/weir and target/plugins/NAME.wasm.
build: setup-all binaries
	scripts/build-plugins target/release/weir

binaries: setup
	cargo build --release --workspace --locked

optimized: setup
	cargo build --release --workspace --locked --bin weir

# Leaves target/dist/weir-VERSION-SYSTEM.tar.gz.
dist: binaries
	rm -rf target/dist && mkdir target/dist
	name=$$(target/release/weir --version | tr ' ' -)-$$(uname -sm | tr 'A-Z ' a-z-) && \
		scripts/dist target/release/weir target/dist/$$name && \
		tar -czf target/dist/$$name.tar.gz -C target/dist $$name

# The same plugins, without waiting for an optimized weir.
plugins: setup-all
	cargo checked-build --locked
	scripts/build-plugins target/checked/release/weir

# Enough for weir, its broker and Rust plugins.
setup:
	@scripts/setup

setup-all:
	@scripts/setup --all
	@scripts/guest-python setup >&2
	@scripts/guest-js setup >&2

setup-tests: setup-all
	@scripts/registry-tools setup >&2
	@scripts/browser-tools setup >&2
	@scripts/system-package kcat >&2

# For `eval "$(make -s env)"`.
env: setup
	@scripts/print-env

lint: setup-tests
	cargo fmt --all --check
	cargo lint
	for guest in $(RUST_GUESTS); do cargo fmt --manifest-path $$guest --all --check; done
	for guest in $(RUST_GUESTS); do cargo clippy --manifest-path $$guest --workspace --all-targets --locked -- -D warnings; done
	scripts/guest-python lint
	scripts/guest-js lint
	scripts/registry-tools lint
	shellcheck --external-sources .ci/run scripts/*
	mvn --batch-mode --quiet --file tests/pom.xml compile
	scripts/guest-go lint

test: lint plugins
	for guest in $(RUST_GUESTS); do cargo test --manifest-path $$guest --workspace --locked; done
	scripts/guest-go test
	scripts/guest-python test
	scripts/guest-js test
	cargo checked-test --locked --no-fail-fast -- --skip long:: --skip brokers:: --test-threads $(AT_ONCE)
	cargo checked-test --locked --test chaos brokers:: -- --skip long::

# Every fault scenario and the other long tests, 50 swaps in a row, and a hundred simulated instances.
chaos: plugins optimized
	cargo checked-test --locked --test chaos -- --skip brokers:: --test-threads $(AT_ONCE)
	SIMULATION_RUNS=2000 cargo test --release --workspace --locked --lib -- whatever_goes whoever_
	$(ON_OPTIMIZED) --test cluster long:: -- --test-threads $(AT_ONCE)
	$(ON_OPTIMIZED) --test chaos brokers:: -- --test-threads 1 --show-output
	WEIR_SWAPS=50 cargo checked-test --locked --test cluster deploy::swaps::swaps_under_load
	cargo test --release --workspace --locked --lib long:: -- --show-output

# Swaps and rebalances for SOAK_MINUTES, by default an hour.
soak: plugins optimized
	$(ON_OPTIMIZED) --test chaos soak:: -- --ignored --nocapture

# The long comparison with Kafka Streams. CONFORMANCE_SEED is its first seed.
CONFORMANCE_CASES ?= 50000
conformance: plugins
	CONFORMANCE_CASES=$(CONFORMANCE_CASES) cargo checked-test --locked --test conformance generated_cases_match -- --nocapture
	cargo checked-test --locked --test conformance long::

# Each of the fuzz targets that FUZZ names, or all of them, for FUZZ_SECONDS.
fuzz: plugins
	scripts/fuzz $(FUZZ)

# Adds this version to tests/compat.
compat-record: plugins
	cargo checked-test --locked --test conformance record_this_release -- --ignored

demo: binaries
	scripts/build-plugins target/release/weir shop loyalty
	@target/release/weir-demo

# `target/release/weir-bench --help` lists the settings.
bench: export BENCH_REPEATS ?= 1
bench: build
	mvn --batch-mode --quiet --file tests/bench/peer/pom.xml compile
	target/release/weir-bench
	target/release/weir-bench-languages
	target/release/weir-bench-lookups
	target/release/weir-bench-order
	target/release/weir-bench-recovery
	target/release/weir-bench-subscriptions

# The same against Flink and Quix Streams, and with Python and Go plugins.
BENCH_PEERS ?= flink,quix-streams,kafka-streams
bench-peers: build
	scripts/bench-peers target/release/weir
	target/release/weir-bench --peers $(BENCH_PEERS)

bench-languages: build
	target/release/weir-bench-languages
