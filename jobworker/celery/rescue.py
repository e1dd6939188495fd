"""Takes `jobworker.run` messages back from workers that died holding them."""

import json
import math
import time
from datetime import datetime
from typing import Any

_RUN = "jobworker.run"
_TAGS_A_LOOK = 10_000


class Rescuer:
    """On a Redis broker such a message would stay hidden for the visibility timeout, an hour by default.

    A message whose worker is merely slow gets delivered twice, which `run` bears. No other task's is touched.
    """

    def __init__(self, app: Any, patience: float) -> None:
        self._app, self._patience = app, patience
        self._not_before: dict[bytes, float] = {}

    def rescue(self) -> None:
        with self._app.pool.acquire(block=True) as connection:
            if connection.transport.driver_type != "redis":
                return
            connection.ensure_connection(max_retries=0)
            channel = connection.default_channel
            cutoff = time.time() - self._patience
            with channel.conn_or_acquire() as broker:
                tags = broker.zrange(
                    channel.unacked_index_key, cutoff, 0, desc=True, byscore=True, offset=0, num=_TAGS_A_LOOK
                )
                self._not_before = {
                    tag: self._not_before.get(tag) or _due(broker.hget(channel.unacked_key, tag))
                    for tag in tags
                }
            for tag, due in self._not_before.items():
                if due < cutoff:
                    channel.qos.restore_by_tag(tag.decode())


def _due(held: bytes | None) -> float:
    """When the message should have been run; never, if it is not ours."""
    headers = (json.loads(held)[0].get("headers") or {}) if held else {}
    if headers.get("task") != _RUN:
        return math.inf
    return datetime.fromisoformat(headers["eta"]).timestamp() if headers.get("eta") else -math.inf
