PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test acceptance test-cuda lint bench fuzz generate

demo: .venv/demo.installed
	$(BIN)/python examples/pronounce.py gradient tensor

test: lint
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

acceptance: .venv/test.installed
	$(BIN)/pytest -n 2 --dist worksteal tests/acceptance
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-cuda: .venv/test.installed
	$(BIN)/pytest --device cuda -n auto

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.installed
	$(BIN)/python -m bench $(SUITES)

fuzz: .venv/test.installed
	$(BIN)/pip install --quiet atheris
	for reader in model graph struct onnx; do $(BIN)/python -m tests.support.fuzzing $$reader || exit; done

generate: .venv/test.installed
	$(BIN)/python -m tools.generate

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The example needs only g2p_en's weights file, so its dependencies are left out.
.venv/demo.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	$(BIN)/pip install --quiet --no-deps g2p_en==2.1.0
	touch $@

.venv/test.installed .venv/bench.installed: .venv/%.installed: .venv/demo.installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
