import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from jobworker.errors import StoreUnavailable
from jobworker.simulators.redis import FakeRedisServer, RedisServer


def connect(server):
    return redis.Redis.from_url(server.url, retry=Retry(NoBackoff(), 0))


@pytest.fixture(params=[RedisServer, FakeRedisServer])
def server(request):
    if request.param is RedisServer:
        request.getfixturevalue("needs_redis_server")
    with request.param() as server:
        yield server


def test_data_survives_a_kill(server):
    connect(server).set("kept", "yes")
    server.kill()
    with pytest.raises(redis.ConnectionError):
        connect(server).ping()
    server.start()
    assert connect(server).get("kept") == b"yes"


def test_a_large_reply_arrives_whole(server):
    value = b"line\n" * 2_000_000
    connect(server).set("large", value)
    assert connect(server).get("large") == value


def test_a_script_is_loaded_on_first_use(server):
    assert connect(server).register_script("return ARGV[1] + 1")(args=[41]) == 42


def test_a_server_that_cannot_start_says_why(needs_redis_server):
    with pytest.raises(StoreUnavailable, match="no-such-setting"):
        RedisServer("--no-such-setting", "1").start()
