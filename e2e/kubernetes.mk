# The image, the chart, the demo, and the tests on Kubernetes. Included by the Makefile.

.PHONY: check-linux check-long image demo demo-down crds check-crds lint-chart test-kubernetes e2e-kubernetes operator-chaos

KUBERNETES := e2e/kubernetes
CRD_FILES := $(foreach folder,crds charts/kraftd-operator/files,$(addprefix $(folder)/kafka,clusters.yaml topics.yaml users.yaml))

# These two say what is lacking before anything is compiled.
check-linux:
	@bash $(KUBERNETES)/tools.sh

check-long: check-linux
	@$(if $(if $(TEST),$(filter kubernetes kubernetes:: kubernetes::long% long::,$(TEST)),all),$(KUBERNETES)/cluster test check)

# Build target/kraftd-image.tar, tagged localhost/kraftd:dev, from static release binaries.
image: check-linux
	for program in kraftd kraftd-operator; do \
	  cargo rustc --locked --release --package $$program --bin $$program -- -C target-feature=+crt-static || exit 1; \
	done
	$(KUBERNETES)/image kraftd $(TARGET)/release $(TARGET)/kraftd-image.tar

# Run the operator and a cluster on a throwaway Kubernetes, and write and read records.
demo: check-linux
	cargo build --locked
	$(KUBERNETES)/demo

# Remove the demo's Kubernetes.
demo-down:
	$(KUBERNETES)/cluster demo down

# Generate the CRDs and docs/resources.md from operator/api.
crds: build
	for file in $(CRD_FILES); do $(TARGET)/debug/kraftd-operator crd $$(basename $$file .yaml) >$$file || exit 1; done
	$(TARGET)/debug/kraftd-operator reference >docs/resources.md

check-crds: build
	for file in $(CRD_FILES); do \
	  $(TARGET)/debug/kraftd-operator crd $$(basename $$file .yaml) | diff -u $$file - || { echo "$$file is out of date: run make crds"; exit 1; }; \
	done
	$(TARGET)/debug/kraftd-operator reference | diff -u docs/resources.md - || { echo "docs/resources.md is out of date: run make crds"; exit 1; }

lint-chart:
	$(KUBERNETES)/lint-chart

# One at a time: the tests share a Kubernetes, and cut off or drain its nodes.
test-kubernetes: check-linux build
	$(KUBERNETES)/test $(E2E) kubernetes:: --skip long:: --test-threads 1

# Kubernetes is started only if TEST selects a test that needs it.
e2e-kubernetes: build
	e2e/install lua5.1
	tests=$$($(E2E) --list $(TEST) | sed -n 's/^\(kubernetes::.*\): test$$/\1/p'); \
	images=apache-kafka; [[ $$tests != *long::upgrade::* ]] || images+=' release'; \
	[[ -z $$tests ]] || IMAGES=$$images $(KUBERNETES)/test $(E2E) --test-threads 1 --exact $$tests

# TEST selects kinds of fault.
operator-chaos: SEED ?= 1
operator-chaos: STEPS ?= 100
operator-chaos: check-linux build
	$(KUBERNETES)/test $(TARGET)/debug/operator-chaos --seed $(SEED) --steps $(STEPS) $(TEST)
