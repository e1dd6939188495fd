PYTHON ?= python3
BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.tools/bin
export PIP_DISABLE_PIP_VERSION_CHECK := 1

# Packages are installed uncompiled, and each of the tests' many processes would compile them anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-thorough test-servers test-real test-kubernetes test-slurm test-ray test-airflow chaos lint lock check-wheel bench bench-quick

demo: .venv/.product
	scripts/fetch-redis
	$(BIN)/python examples/word-count/demo.py

test: SELECTION := -m "not (slow or thorough or rabbitmq or control_plane or real)"

INSTALL_SLURM := scripts/install-in-ci slurmctld slurmctld slurmd slurm-client munge iproute2 python3

# The tests wait more than they compute, so even two cores have use for six processes.
test test-all: .venv/.dev
	scripts/fetch-redis
	scripts/install-in-ci chromium chromium fonts-dejavu-core
	scripts/install-in-ci sshd openssh-server openssh-client
	scripts/install-in-ci pkill procps
	scripts/install-in-ci pg_ctlcluster postgresql
	$(INSTALL_SLURM)
	$(BIN)/pytest -n 6 --dist worksteal $(SELECTION) $(ARGS)

test-thorough: .venv/.dev
	scripts/fetch-redis
	$(BIN)/pytest -n 2 -m thorough $(ARGS)

ON_VALKEY := tests/store tests/engine tests/deployment/test_redis.py tests/celery/test_run.py \
	tests/promises/test_crashes.py tests/setup/test_doctor.py

test-servers: .venv/.dev
	scripts/fetch-redis
	scripts/fetch-servers
	PATH="$(CURDIR)/.tools/rabbitmq-3/bin:$$PATH" $(BIN)/pytest -m rabbitmq tests/servers $(ARGS)
	PATH="$(CURDIR)/.tools/rabbitmq-4/bin:$$PATH" $(BIN)/pytest -m rabbitmq tests/servers $(ARGS)
	PATH="$(CURDIR)/.tools/valkey/as-redis:$$PATH" $(BIN)/pytest -k "not fakeredis" $(ON_VALKEY) $(ARGS)

# On the real services. This installs Debian's packages, and needs root.
test-real: test-slurm test-kubernetes test-ray test-airflow

test-slurm: export CI := true
test-slurm: .venv/.dev
	scripts/fetch-redis
	scripts/install-in-ci sshd openssh-server openssh-client
	$(INSTALL_SLURM)
	$(BIN)/pytest -n 3 --dist worksteal tests/slurm $(ARGS)

test-ray test-airflow: export CI := true
test-ray test-airflow: test-%: .venv/.dev .tools/%/.installed
	scripts/fetch-redis
	scripts/install-in-ci ip iproute2
	scripts/install-in-ci curl curl
	$(BIN)/pytest -m real tests/real/test_$*.py $(ARGS)

test-kubernetes: .venv/.dev
	scripts/fetch-redis
	scripts/fetch-servers kubernetes
	PATH="$(CURDIR)/.tools/kubernetes/bin:$$PATH" $(BIN)/pytest -m control_plane tests/kube $(ARGS)

chaos: .venv/.dev
	scripts/fetch-redis
	$(BIN)/python -m chaos $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	scripts/fetch-luacheck
	$(BIN)/python scripts/check_lua.py
	scripts/install-in-ci shellcheck shellcheck
	shellcheck jobworker/backends/*/*.sh
	$(BIN)/mypy --strict

PEERS := .tools/airflow/.installed .tools/dagster/.installed .tools/prefect/.installed

# Debian keeps Postgres' programs off the PATH.
bench bench-quick: export PATH := $(PATH):$(firstword $(wildcard /usr/lib/postgresql/*/bin) /usr/bin)
bench bench-quick: .venv/.bench $(PEERS)
	scripts/fetch-redis
	$(BIN)/python -m benchmarks $(if $(findstring quick,$@),--quick) $(ARGS)

check-wheel: | $(BIN)/pip
	scripts/fetch-redis
	scripts/check-wheel

lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --group dev pyproject.toml \
		--output-file requirements.lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable .
	@touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install --quiet --no-compile --requirement requirements.lock
	@# Compiles what the tests import, which their six processes would otherwise all do at once.
	-@$(BIN)/pytest --collect-only >/dev/null
	@touch $@

.venv/.bench: benchmarks/requirements.txt .venv/.dev
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --requirement $<
	@touch $@

# These pin many of our dependencies, so each has an environment of its own.
.tools/airflow/.installed: benchmarks/peers/airflow-requirements.txt
.tools/dagster/.installed: benchmarks/peers/dagster-requirements.txt
.tools/prefect/.installed: benchmarks/peers/prefect-requirements.txt
.tools/ray/.installed: tests/real/ray-requirements.txt
$(PEERS) .tools/ray/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	@touch $@
