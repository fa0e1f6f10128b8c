# Recipes run with the toolchain on their path, and each target installs what it needs.
SHELL := scripts/shell
.NOTPARALLEL:
.PHONY: build setup env lint test demo bench plugins

# Leaves target/release/weir and target/plugins/NAME.wasm.
build: setup plugins
	cargo build --release --workspace --locked

setup:
	@scripts/setup

# For `eval "$(make -s env)"`.
env: setup
	@scripts/print-env

lint: setup
	cargo fmt --all --check
	cargo lint
	shellcheck --external-sources .ci/run scripts/*
	mvn --batch-mode --quiet --file tests/pom.xml compile

test: lint plugins
	cargo checked-test --locked
