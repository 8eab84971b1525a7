PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# The extras that `make test` installs. CI adds cuda, peers and ray; tests that need them skip elsewhere.
EXTRAS ?= test

comma := ,
TEST_STAMP := .venv/installed-$(subst $(comma),-,$(EXTRAS))

.PHONY: run test quick lowest wheel hub lint generated benchmark

run: .venv/installed
	$(BIN)/gradloom

test: $(TEST_STAMP)
	$(BIN)/pytest --numprocesses=2 --dist=worksteal --quiet

# For use while working: the core without its sweeps of every kernel, and the session without a window.
QUICK := $(addprefix tests/core/,api data formats graph training) tests/app/session \
	tests/app/test_features.py tests/app/cli/test_commands.py tests/release/test_interface.py \
	tests/release/test_version1.py tests/release/test_version2.py

quick: $(TEST_STAMP)
	$(BIN)/pytest --numprocesses=2 --dist=worksteal --quiet $(QUICK)

# Runs the tests, or just $(TESTS), with each direct dependency at its lower bound.
LOWEST := build/lowest
LOWEST_EXTRAS ?= test,cuda12,ray
# An older msgspec lists the same schema's alternatives in another order.
PINNED_ONLY := tests/core/formats/test_schema.py::test_the_shipped_schema_is_current

lowest: $(LOWEST)/installed
	GRADLOOM_CACHE_DIR=$(abspath $(LOWEST))/cache $(LOWEST)/bin/pytest --numprocesses=2 \
		--dist=worksteal --quiet --deselect $(PINNED_ONLY) $(TESTS)

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tests/release/lower_bounds.py > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/bounds.txt \
		--editable ".[$(LOWEST_EXTRAS)]"
	@touch $@

# Builds the release and tries it in a fresh environment, made by $(PYTHON).
wheel: $(TEST_STAMP)
	RELEASE_PYTHON="$(PYTHON)" $(BIN)/pytest tests/release/installs.py --quiet

# Downloads a real model of each family, 560 MB in all, and compares it with its reference.
hub: .venv/installed-test-peers
	$(BIN)/pytest tests/core/exchange/hub/real_models.py --quiet

lint: $(TEST_STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

# Rewrites the files that derive from the node declarations, and pins what has become public.
generated: $(TEST_STAMP)
	$(BIN)/python -m gradloom.core.formats.graph_file.schema > resources/gradloom.schema.json
	$(BIN)/python -m gradloom.core.formats.node_reference > docs/reference/nodes.md
	$(BIN)/python -m tests.release.interface

benchmark: .venv/installed-peers-jax
	$(BIN)/python -m benchmarks.training_speed $(OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Gradloom into .venv"
	$(INSTALL) --editable .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Gradloom and its extras into .venv"
	$(INSTALL) --editable ".[$(subst -,$(comma),$*)]"
	@touch $@ .venv/installed
