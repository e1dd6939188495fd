import pytest

from jobworker.simulators.redis import RedisServer
from jobworker.store.connect import connect
from tests.store.bench import Bench


@pytest.fixture(scope="package")
def own_redis(needs_redis_server):
    with RedisServer() as server, connect(server.url) as redis:
        yield redis


@pytest.fixture
def bench(own_redis):
    with Bench(own_redis) as bench:
        yield bench
