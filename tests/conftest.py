import gc
import os
import shutil
import signal
import uuid
from functools import cache

import fakeredis
import pytest
import typer.main

from jobworker import redaction
from jobworker.simulators.beast import BeastSimulator
from jobworker.simulators.databricks import DatabricksSimulator
from jobworker.simulators.redis import RedisServer
from jobworker.simulators.webhook import WebhookReceiver
from jobworker.store.connect import connect
from jobworker.testing import Kit
from tests.support.fleet import GARBAGE_THRESHOLD, Fleet
from tests.support.quick_lua import keep_assembled_scripts, keep_compiled_scripts
from tests.support.rig import Rig

keep_assembled_scripts()
keep_compiled_scripts()
gc.set_threshold(GARBAGE_THRESHOLD)
# Typer builds every command anew at each call, which takes longer than most commands.
typer.main.get_command = cache(typer.main.get_command)
# A script's `pytest &` ignores SIGINT, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

OUTSIDE_PREFIXES = ("JOBWORKER_", "CELERY_", "DATABRICKS_", "ALIBABA_CLOUD_", "KUBERNETES_")


def pytest_itemcollected(item):
    """Real workers take seconds. Of their tests, `make test` runs only those of the promises."""
    if "fleet" in item.fixturenames and item.path.parent.name != "promises":
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Else each `gc.collect()` would walk through the vendors' libraries.


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(OUTSIDE_PREFIXES) or name == "REDIS_URL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("KUBECONFIG", os.devnull)


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """A process masks every secret that it has seen, so one test's would garble another's messages."""
    monkeypatch.setattr(redaction, "_secrets", redaction._secrets.copy())
    monkeypatch.setattr(redaction, "_lasting", redaction._lasting.copy())
    monkeypatch.setattr(redaction, "_known", redaction._known)


@pytest.fixture(scope="session")
def needs_redis_server():
    if not shutil.which("redis-server"):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs a real redis-server on PATH")


@pytest.fixture(scope="session")
def shared_redis(needs_redis_server):
    """One real Redis for tests that keep to a namespace of their own and leave it running."""
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["redis", pytest.param("fakeredis", marks=pytest.mark.thorough)])
def rig(request):
    if request.param == "fakeredis":
        redis = fakeredis.FakeRedis(server=fakeredis.FakeServer())
    else:
        redis = connect(request.getfixturevalue("shared_redis").url)
    rig = Rig(redis, namespace=f"test-{uuid.uuid4().hex[:8]}")
    yield rig
    rig.close()


@pytest.fixture
def fleet(needs_redis_server, tmp_path):
    with RedisServer() as server:
        fleet = Fleet(server, tmp_path)
        yield fleet
        fleet.close()


@pytest.fixture
def kit(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Kit() as kit:
        yield kit


@pytest.fixture
def databricks():
    with DatabricksSimulator() as simulator:
        yield simulator


@pytest.fixture
def beast():
    with BeastSimulator() as simulator:
        yield simulator


@pytest.fixture(params=["databricks", "beast"])
def service(request):
    """One with idempotency tokens, and one without."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def receiver():
    with WebhookReceiver() as simulator:
        yield simulator
