# What a release publishes, and the tests that install it. Included by the Makefile.

.PHONY: version static-binaries image dist test-dist

# Cargo.toml is the one place where the version is set.
VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
CHART := charts/kraftd-operator/Chart.yaml
STAMP_CHART := sed -E 's/^(version|appVersion): .*/\1: $(VERSION)/'

# Copy the version from Cargo.toml to the chart and to Cargo.lock.
version:
	chart=$$($(STAMP_CHART) $(CHART)) && echo "$$chart" >$(CHART)
	cargo update --workspace

# Only the programs' own crates get the flag, so kraftd's libraries are those of `make bench`. `cargo rustc` takes one
# package, and by itself the plugin would compile the operator's libraries again, with other features.
static-binaries: check-linux
	cargo rustc --locked --release --package kraftd --bin kraftd -- -C target-feature=+crt-static
	RUSTC_WORKSPACE_WRAPPER=$(abspath .ci/link-statically) \
		cargo build --locked --release --package kraftd-operator --package kubectl-kraftd

# Build target/kraftd-image.tar, tagged localhost/kraftd:dev.
image: static-binaries
	$(KUBERNETES)/image kraftd $(TARGET)/release $(TARGET)/kraftd-image.tar

# BINARIES names a folder of programs to take in place of a release build, such as target/debug.
dist: check-linux lint-chart $(if $(BINARIES),,static-binaries)
	.ci/dist $(VERSION) $(BINARIES)

# `cargo install` needs the network, which the project's own Kubernetes does not have.
test-dist: dist build
	$(E2E) --test-threads 1 dist::machine::
	$(KUBERNETES)/test --bare $(TARGET)/dist/kraftd-image.tar $(E2E) --test-threads 1 dist::cluster::
