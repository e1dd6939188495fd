"""The real scripts on a real Redis, with a clock that moves only when told and every key in view."""

import json
from unittest.mock import patch

from jobworker.store import Store, source

START = 1_735_689_600_000  # 2025-01-01, in milliseconds

EARLY_CONVOYS = [
    ("lib/convoys", "WIDE = 16", "WIDE = 2"),
    ("lib/convoys", "MOST_CONVOYS = 64", "MOST_CONVOYS = 4"),
]
"""Edits with which a few jobs are enough to form convoys, and to use them all up."""

_DUMP = """
local readers = {string = {'GET'}, list = {'LRANGE', 0, -1}, set = {'SMEMBERS'}, hash = {'HGETALL'},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}}
local keys = {}
for _, name in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
  local kind = redis.call('TYPE', name).ok
  keys[name:sub(#ARGV[1] + 1)] = {kind, redis.call(readers[kind][1], name, unpack(readers[kind], 2))}
end
return cjson.encode(keys)
"""


class Bench:
    """It empties its Redis. `edits` are (script, old, new), made as the scripts are loaded."""

    def __init__(self, redis, edits=()):
        self.redis, self.wakes, self.now = redis, [], START
        self.store = Store(redis, "bench", self.wakes.extend)
        # Each script takes a microsecond, since a wake-up's token is made from the time.
        edits = [("lib/base", "call('TIME')", "{0, call('INCR', 'clock')}"), *edits]
        texts = {}
        for script, old, new in edits:
            text = texts.get(script) or source.read(script)
            if text.count(old) != 1:
                raise LookupError(f"{script}.lua no longer has exactly one {old!r}")
            texts[script] = text.replace(old, new)
        original = source.read
        self._patch = patch.object(source, "read", lambda name: texts.get(name) or original(name))
        self._dump = redis.register_script(_DUMP)
        redis.flushdb()
        redis.set("clock", START * 1000)

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *_):
        self._patch.stop()

    def wait(self, seconds):
        self.now = self.redis.incrby("clock", round(seconds * 1e6)) // 1000

    def turn(self, kind, name, duration=10):
        """A lease, from the lane's newest wake-up."""
        wake = [wake for wake in self.wakes if (wake.kind, wake.name) == (kind, name)][-1]
        lease = self.store.lanes.begin_turn(wake, duration)
        assert lease, f"{kind}:{name} is not armed"
        return lease

    def record(self, job_id):
        return self.store.jobs.read([job_id])[0].record

    def dump(self):
        """Each key, without the prefix, as (type, value)."""
        keys = json.loads(self._dump(args=["jobworker:bench:"]).decode(errors="surrogateescape"))
        return {name: (kind, _shaped(kind, value)) for name, (kind, value) in sorted(keys.items())}


def _shaped(kind, value):
    if kind in ("hash", "zset"):
        values = value[1::2] if kind == "hash" else map(float, value[1::2])
        return dict(sorted(zip(value[::2], values, strict=True)))
    return sorted(value) if kind == "set" else value
