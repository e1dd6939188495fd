PYTHON ?= python3
BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.tools/bin
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: demo test lint lock

demo: .venv/.product
	$(BIN)/jobworker demo

test: .venv/.dev
	scripts/fetch-redis
	scripts/fetch-chromium
	$(BIN)/pytest -n 4 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --group dev pyproject.toml \
		--output-file requirements.lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	@touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install --quiet --requirement requirements.lock
	@touch $@
