# The chart, the demo, and the tests on Kubernetes. Included by the Makefile.

.PHONY: check-linux check-long demo demo-down crds check-crds lint-chart test-tutorial test-kubernetes e2e-kubernetes operator-chaos

KUBERNETES := e2e/kubernetes
CRD_FILES := $(foreach folder,crds charts/kraftd-operator/files,$(addprefix $(folder)/kafka,clusters.yaml previews.yaml topics.yaml users.yaml))

# These two say what is lacking before anything is compiled.
check-linux:
	@bash $(KUBERNETES)/tools.sh

check-long: check-linux
	@$(if $(if $(TEST),$(filter kubernetes kubernetes:: kubernetes::long% long::,$(TEST)),all),$(KUBERNETES)/cluster test check)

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
	$(STAMP_CHART) $(CHART) | diff -u $(CHART) - || { echo "$(CHART) is out of date: run make version"; exit 1; }
	$(KUBERNETES)/lint-chart

# The tutorial installs the operator itself, so it gets a Kubernetes that has only the image.
test-tutorial: check-linux build
	$(KUBERNETES)/image kraftd $(TARGET)/debug $(TARGET)/e2e/kraftd-image.tar
	$(KUBERNETES)/test --bare $(TARGET)/e2e/kraftd-image.tar $(E2E) tutorial::

# One at a time: the tests share a Kubernetes, and cut off or drain its nodes.
test-kubernetes: check-linux build
	$(KUBERNETES)/test $(E2E) kubernetes:: --skip long:: --test-threads 1

# Kubernetes is started only if TEST selects a test that needs it.
e2e-kubernetes: build
	e2e/install lua5.1
	tests=$$($(E2E) --list $(TEST) | sed -n 's/^\(kubernetes::.*\): test$$/\1/p'); \
	images=apache-kafka; [[ $$tests != *long::upgrade::* ]] || images+=' release'; \
	[[ $$tests != *long::gateways::* ]] || images+=' traefik'; \
	[[ $$tests != *long::stores::* ]] || images+=' seaweedfs'; \
	[[ -z $$tests ]] || IMAGES=$$images $(KUBERNETES)/test $(E2E) --test-threads 1 --exact $$tests

# TEST selects kinds of fault.
operator-chaos: SEED ?= 1
operator-chaos: STEPS ?= 100
operator-chaos: check-linux build
	$(KUBERNETES)/test $(TARGET)/debug/operator-chaos --seed $(SEED) --steps $(STEPS) $(TEST)
