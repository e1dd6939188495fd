"""Opens Redis with timeouts short enough that a caller hears of an outage within seconds."""

from redis import ConnectionError, Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

CONNECT_TIMEOUT = 2.0
REPLY_TIMEOUT = 5.0


def connect(url: str) -> Redis:
    return Redis.from_url(
        url,
        protocol=2,
        max_connections=10_000,
        socket_connect_timeout=CONNECT_TIMEOUT,
        socket_timeout=REPLY_TIMEOUT,
        socket_keepalive=True,
        # One more try replaces a pooled connection that a restart has closed. Scripts bear repeating.
        retry=Retry(NoBackoff(), 1, supported_errors=(ConnectionError,)),
    )
