# Needs Python 3.11 or newer, with pip. Everything else is installed on first use.
PYTHON ?= python3
JOBS ?= 3
REAL_JOBS ?= 2
UV_VERSION := 0.13.15
UV := .tools/uv-$(UV_VERSION)/bin/uv
BIN := .venv/bin
LAB := $(BIN)/ringkeeper lab
WITH_LAB := tests/support/with-lab.sh
PYTEST := $(BIN)/pytest
SAMPLED_FIELDS := CassandraRole.grants...table|K8ssandra.prometheus.login|Machine.nodeTemplate.labels
LOCK := $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--custom-compile-command "make lock" pyproject.toml

# Trust the system's certificate authorities, as pip does, so that a company's proxy works.
export UV_SYSTEM_CERTS := true
export PATH := $(CURDIR)/$(dir $(UV)):$(PATH)

.NOTPARALLEL:
.PHONY: help install up down test lint test-unit test-system test-long test-real test-guards mutate \
	faults faults-outages faults-ring faults-objects faults-fields soak bench crds lock dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

$(UV):
	PIP_ROOT_USER_ACTION=ignore $(PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade \
		--target .tools/uv-$(UV_VERSION) uv==$(UV_VERSION)

.venv/installed: $(UV) pyproject.toml requirements/dev.txt
	@$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	@$(UV) pip sync --quiet --python .venv --compile-bytecode --require-hashes requirements/dev.txt
	@$(UV) pip install --quiet --python .venv --no-deps --editable .
	@touch $@

install: .venv/installed ## Install the locked environment into .venv
	@$(BIN)/python -m compileall -q services shared

up: install ## Start the lab and bring the demo cluster to Ready
	@$(LAB) up --fallback $(LAB_FLAGS)
	@$(LAB) exec -- kubectl apply -f deploy/examples/demo.yaml
	@$(LAB) exec -- ringkeeper wait demo
	@printf '%s\n' '' 'The cluster "demo" is ready. To connect:' \
		'  $(LAB) exec -- ringkeeper cqlsh demo' \
		'  $(LAB) exec -- ringkeeper status demo' \
		'  $(LAB) exec -- kubectl get k8ssandra,pods' \
		'To remove it all: make down'

down: install ## Remove the lab and its data
	@$(LAB) down

test: lint test-unit test-system ## Lint, then unit, system and short real-Cassandra tests
	$(WITH_LAB) --fallback $(PYTEST) tests/real -m "not long"

lint: install ## Check style, types and layering
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-unit: install ## Run the tests that need no cluster
	$(PYTEST) tests/unit -m "not long" -n auto

test-system: install ## Run the short tests on simulated nodes
	$(WITH_LAB) --simulate sh -ec '\
		$(PYTEST) tests/system -m "not long and not exclusive" -n $(JOBS) --dist worksteal; \
		$(PYTEST) tests/system -m "not long and exclusive"'

test-long: install ## Run the tests that `make test` has no time for, with some on real Cassandra
	$(PYTEST) tests/unit -m long -n $(JOBS) --dist loadfile
	$(WITH_LAB) --simulate sh -ec '\
		$(PYTEST) tests/system -m "long and not exclusive" -n $(JOBS) --dist worksteal; \
		$(PYTEST) tests/system -m "long and exclusive"'
	$(PYTEST) tests/faults/model
	$(WITH_LAB) --simulate sh -ec '\
		$(PYTEST) tests/faults/test_sample.py tests/faults/people -k "not reported_without"; \
		$(BIN)/python -m tests.faults.people.fields --only "$(SAMPLED_FIELDS)" \
			--state "$$RINGKEEPER_TEST_LAB/fields"'
	$(WITH_LAB) --fallback $(PYTEST) tests/real/test_open_ports.py

test-real: install ## Run every test on real Cassandra
	$(PYTEST) tests/real -n $(REAL_JOBS) --dist loadfile --no-loadscope-reorder $(REAL_FLAGS)

test-guards: install ## Switch protections off, and expect the fault harnesses to fail
	$(WITH_LAB) --simulate $(PYTEST) tests/faults/test_blindness.py tests/faults/people

mutate: install ## Mutate the fence and the checks of replicas, and list the mutants that no test notices
	$(UV) run --no-project --python .venv --with mutmut==3.10.0 sh -ec 'mutmut run $(MUTATE_FLAGS); mutmut results'

faults: faults-outages faults-ring faults-objects faults-fields ## Run all four of the following

faults-outages: install ## Crash, lag and rewind at every call of every workload
	$(WITH_LAB) --simulate $(BIN)/python -m tests.faults $(FAULTS_FLAGS)

faults-ring: install ## Delete, edit and lose things at every step of a ring's operations, on a model
	$(BIN)/python -m tests.faults.model $(FAULTS_FLAGS)

faults-objects: install ## Do the same to the components, backups and machines, in a lab
	$(WITH_LAB) --simulate $(BIN)/python -m tests.faults.people $(FAULTS_FLAGS)

faults-fields: install ## Set, change, spoil and revert every field of the CRDs
	$(WITH_LAB) --simulate $(BIN)/python -m tests.faults.people.fields $(FAULTS_FLAGS)

soak: install ## Edit and kill at random for half an hour
	$(WITH_LAB) --simulate $(BIN)/python -m tests.faults.soak $(SOAK_FLAGS)

bench: install ## Measure speed, and print the figures
	$(BIN)/python -m tests.bench $(BENCH_FLAGS)

crds: install ## Regenerate the CRDs, the plain manifests, the field reference and the services' entries
	$(BIN)/python -m deploy.generate

# Only the lab needs py-rattler, and the image leaves the lab out.
lock: $(UV) ## Pin what pyproject.toml asks for; LOCK_FLAGS=--upgrade moves to newer releases
	$(LOCK) $(LOCK_FLAGS) --group dev --output-file requirements/dev.txt
	$(LOCK) --constraint requirements/dev.txt --no-annotate --no-emit-package py-rattler \
		--output-file requirements/image.txt

dist: install ## Write the wheel, the chart and the manifests of a release to dist/; needs IMAGE
	$(BIN)/python -m deploy.release $(IMAGE) $(DIST_FLAGS)
