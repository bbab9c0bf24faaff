# Every check, suite and benchmark. docs/testing.md says what each one covers.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := build
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))

# Every call names the whole workspace, so that features resolve the same way and nothing is compiled twice.
CARGO_TEST := cargo test --workspace --locked
E2E := $(CARGO_TEST) --test e2e --
# The modules of that binary which have a target of their own.
OTHER_SUITES := --skip conformance:: --skip dist:: --skip tutorial::

STAGES := install format check-imports lint-shell lint-go lint-java lint-js lint-python lint-chart clippy build \
	check-protocol check-crds \
	test-unit test-simulator test-process test-franz-go test-chaos test-bench test-tutorial test-kubernetes

QUICK_STAGES := install-quick format check-imports lint-shell clippy build check-crds quick-unit quick-process quick-seeds

.PHONY: check test $(STAGES) $(QUICK_STAGES) check-macos
.PHONY: e2e conformance seeds chaos planted-bugs fuzz bench bench-quick bench-growth bench-backup bench-tiering bench-planning bench-operator bench-tenants build-load build-logins

build:
	cargo build --workspace --locked --all-targets

include e2e/kubernetes.mk
include .ci/release.mk

# For before each commit. It must answer within three minutes of a change to the node, on two cores.
check:
	@.ci/stages $(QUICK_STAGES)

test:
	@.ci/stages $(STAGES)

install-quick:
	e2e/install cargo cc java mvn shellcheck
	e2e/apache-kafka libs

install: install-quick
	e2e/install curl go kcat npm openssl
	e2e/monitoring promtool --version
	e2e/seaweedfs
	e2e/apache-kafka plug-in

format:
	cargo fmt --all --check

clippy:
	cargo clippy --workspace --locked --all-targets --all-features -- --deny warnings

# A check links nothing, so `true` stands in for the C compiler, which would need Apple's headers.
check-macos:
	rustup target add aarch64-apple-darwin
	CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true \
		cargo check --locked --target aarch64-apple-darwin --package kraftd --package kubectl-kraftd

lint-shell:
	grep --recursive --files-with-matches --null --extended-regexp '^#!.*\b(ba)?sh$$' .ci e2e | \
		xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR

lint-go:
	cd e2e && go vet ./... && diff <(gofmt -d .) /dev/null

# The programs are always compiled with every warning as an error.
lint-java:
	e2e/apache-kafka classpath

lint-js: $(TARGET)/e2e/node
	$(TARGET)/e2e/node/node_modules/.bin/oxlint --deny-warnings e2e/clients

lint-python: $(TARGET)/e2e/python
	$</bin/ruff check --no-cache e2e/clients
	$</bin/ruff format --no-cache --check e2e/clients
	$</bin/mypy --strict --cache-dir $</mypy-cache e2e/clients

check-imports:
	cargo build --workspace --locked --bin kraftd-imports
	$(TARGET)/debug/kraftd-imports

check-protocol: build
	$(TARGET)/debug/kraftd-protocol-generate --check "$$(e2e/apache-kafka libs)"

# The integration tests that are no stage of their own.
INTEGRATION_TESTS := $(filter-out sim,$(basename $(notdir \
	$(wildcard broker/tests/* broker/*/tests/* operator/tests/* operator/*/tests/*))))

test-unit: build
	$(CARGO_TEST) --no-fail-fast --lib --bins $(addprefix --test=,$(sort $(INTEGRATION_TESTS)))

# Its second argument, if git shows a change under any folder of the first.
if-changed = $(if $(shell git status --porcelain -- $(1)),$(2))

# The tests of the log and of the operator take long, and no change to the node can break them.
quick-unit: build
	$(CARGO_TEST) --quiet --no-fail-fast --lib --bin kraftd --bin kubectl-kraftd \
		$(addprefix --test=,$(filter-out log,$(sort $(INTEGRATION_TESTS)))) \
		$(call if-changed,broker/log broker/wire,--test=log) \
		$(call if-changed,operator broker/placement,--bin kraftd-operator)

# Modules of process tests that take about a second each. Those that compare with Apache Kafka share its nodes.
QUICK_MODULES := manual recovery replication stored_data throttles logs::retention \
	$(addprefix differential::,api_versions configs fetch groups log_dirs metadata offsets produce topics transactions) \
	$(addprefix security::,administration node_logins revocation rights settings strangers)

# They mostly wait, so more of them run at once than there are cores.
quick-process: build
	@all=$$($(E2E) --list --skip long::); tests=; \
	for module in $(QUICK_MODULES); do \
		found=$$(sed -n "s/^\($$module::.*\): test$$/\1/p" <<<"$$all"); \
		[[ -n $$found ]] || { echo "QUICK_MODULES names $$module, which has no tests" >&2; exit 1; }; \
		tests+=" $$found"; \
	done; \
	$(E2E) --quiet --test-threads 4 --exact $$tests

# In the debug build a seed takes two seconds of a core, but an optimised build would take minutes.
quick-seeds: build
	$(TARGET)/debug/kraftd-sim 0 --count 10

test-simulator:
	cargo test --locked --profile sim -p kraftd-sim --test sim

test-process: build
	$(E2E) --skip kubernetes:: --skip long:: $(OTHER_SUITES) $(TEST)

test-franz-go: build
	$(E2E) --show-output conformance::franz_go::the_short

test-chaos:
	$(MAKE) chaos FAULTS=11

test-bench: build build-load
	$(TARGET)/debug/bench brokers --kraftd-only --seconds 1 --repeats 1 --partitions 100
	$(TARGET)/debug/bench growth --size 4 --repeats 1
	$(TARGET)/debug/bench backup --size 1 --seconds 1 --repeats 1

# TEST selects tests by a part of their name.
e2e: check-long install build
	$(E2E) --test-threads 1 --skip kubernetes:: $(OTHER_SUITES) $(TEST)
	$(MAKE) e2e-kubernetes

conformance: install build build-logins $(TARGET)/e2e/node
	cd e2e && go build -o $(TARGET)/e2e/sarama ./clients/sarama
	$(E2E) --test-threads 1 conformance::$(TEST)

# TEST selects one kind of fault.
chaos: FAULTS ?= 200
chaos: SEED ?= 1
chaos: build
	PATH=$$PATH:/usr/sbin e2e/install ip nft
	cd e2e && go test ./chaos && go build -o $(TARGET)/e2e/chaos-run ./chaos
	PATH=$$PATH:/usr/sbin $(TARGET)/e2e/chaos-run -kraftd $(TARGET)/debug/kraftd -directory $(TARGET)/e2e/chaos \
		-faults $(FAULTS) -seed $(SEED) -only '$(TEST)'

# A run that is cut short prints where to go on from.
seeds: FROM ?= 0
seeds: COUNT ?= 100000
seeds:
	cargo run --locked --profile seeds --package kraftd-sim -- $(FROM) --count $(COUNT)

planted-bugs:
	e2e/planted-bugs $(TEST)

# libFuzzer learns from these counters. Naming the host as the target keeps them out of build scripts.
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=3 inline-8bit-counters pc-table trace-compares)

# TEST selects targets. An input that fails is kept in target/fuzzing.
fuzz: FUZZ_SECONDS ?= 600
fuzz:
	RUSTFLAGS='$(COVERAGE)' cargo build --locked --profile sim --target host-tuple -p kraftd-fuzz --features libfuzzer-sys
	for name in $(or $(TEST),broker controller files batches texts); do \
		mkdir -p $(TARGET)/fuzzing/$$name; \
		KRAFTD_FUZZ_TARGET=$$name $(TARGET)/$$(rustc --print host-tuple)/sim/kraftd-fuzz $(TARGET)/fuzzing/$$name \
			-max_total_time=$(FUZZ_SECONDS) -timeout=30 -rss_limit_mb=1024 -artifact_prefix=$(TARGET)/fuzzing/$$name-; \
	done

# ROWS selects rows by name. BENCH has further options, such as "--warm-up 60 --repeats 1".
bench: install build build-load
	cargo build --release --locked --package kraftd
	KRAFTD_BIN=$(TARGET)/release/kraftd $(TARGET)/debug/bench $(or $(SUBJECT),brokers) $(BENCH) $(ROWS)

bench-quick: ROWS ?= cpu lz4 throughput small-writes latency memory start-up failover roll
bench-quick:
	$(MAKE) bench BENCH="--kraftd-only --seconds 5 $(BENCH)" ROWS="$(ROWS)"

bench-growth:
	$(MAKE) bench SUBJECT=growth

bench-backup:
	$(MAKE) bench SUBJECT=backup

bench-tiering:
	$(MAKE) bench SUBJECT=tiering

bench-planning: build
	$(TARGET)/debug/bench planning $(BENCH)

bench-operator: build image
	BINARIES=$(TARGET)/release $(KUBERNETES)/test $(TARGET)/debug/bench operator $(BENCH)

bench-tenants: build image
	BINARIES=$(TARGET)/release $(KUBERNETES)/test $(TARGET)/debug/bench tenants $(BENCH)

build-load:
	cd e2e && go build -o $(TARGET)/e2e/load ./load

# kcat gets the librdkafka of confluent-kafka, since Debian's is too old for Apache Kafka's SCRAM.
build-logins: $(TARGET)/e2e/python
	cd e2e && CGO_ENABLED=0 go build -o $(TARGET)/e2e/login ./clients/login
	install -D $</lib/python*/site-packages/confluent_kafka.libs/librdkafka*.so.1 $(TARGET)/e2e/librdkafka/librdkafka.so.1

$(TARGET)/e2e/node: e2e/clients/package.json
	install -D $< $@/package.json
	npm install --prefix $@ --no-audit --no-fund --ignore-scripts || { rm -r $@; exit 1; }
	touch $@

$(TARGET)/e2e/python: e2e/clients/requirements.txt
	e2e/install python3-venv
	python3 -m venv $@ && $@/bin/pip install --quiet --requirement $< || { rm -r $@; exit 1; }
	touch $@
