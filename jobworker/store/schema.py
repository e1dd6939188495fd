"""The tables that scripts share with Python. Each is defined once, and written out as Lua here."""

from typing import Any, Literal, NamedTuple

from msgspec import inspect

from jobworker.job import CLEAN_UPS, FAILURES, OUTCOMES, TRANSITIONS, Record, State, StoredOptions

LaneKind = Literal["submit", "poll", "stop", "deliver", "resume", "steer", "continue"]


class LaneRule(NamedTuple):
    turns: int
    """How many may run at once."""
    lag: int = 0
    """Another turn starts once work has waited this many milliseconds beside those that run."""


LANES: dict[LaneKind, LaneRule] = {
    "submit": LaneRule(turns=2),
    "poll": LaneRule(turns=4, lag=1000),
    "stop": LaneRule(turns=1),
    "deliver": LaneRule(turns=1),
    "steer": LaneRule(turns=1),
    "resume": LaneRule(turns=4),
    "continue": LaneRule(turns=1),
}

DURATION_BOUNDS = (1, 10, 60, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400)
"""The upper bounds of the histograms' buckets, in seconds. Redis keeps a count under each one's name."""

STUCK_AFTER_TICKS = 300
"""How long a job may be held up by a fault before a person is told. Most outages are over in ten minutes."""

_LUA_TYPES = {
    inspect.IntType: "number",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.ListType: "table",
}


def _fields_of_a_record() -> tuple[inspect.Field, ...]:
    record = inspect.type_info(Record)
    assert isinstance(record, inspect.StructType)
    return record.fields


def _lua_type(info: inspect.Type) -> str:
    if isinstance(info, inspect.UnionType):  # A field that may be None is left out when it is.
        return _lua_type(info.types[0])
    return _LUA_TYPES.get(type(info), "string")


def as_lua(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {as_lua(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(as_lua, value)) + "}"
    return f"'{value}'" if isinstance(value, str) else str(value).lower()


CONSTANTS = {
    "STATES": list(State),
    "OUTCOMES": list(OUTCOMES),
    "ENDED": {state: True for state in State if state.ended},
    "IS_FAILURE": dict.fromkeys(FAILURES, True),
    "IS_CLEAN_UP": dict.fromkeys(CLEAN_UPS, True),
    "HAS_RUN": {State.STARTING: True, State.RUNNING: True},
    "TRANSITIONS": {old: dict.fromkeys(sorted(new), True) for old, new in sorted(TRANSITIONS.items())},
    "FIELD_TYPES": {field.name: _lua_type(field.type) for field in _fields_of_a_record()},
    "STORED_OPTIONS": list(StoredOptions.__struct_fields__),
    "DURATION_BOUNDS": list(DURATION_BOUNDS),
    "STUCK_AFTER_TICKS": STUCK_AFTER_TICKS,
    "LANES": {kind: rule._asdict() for kind, rule in LANES.items()},
}
"""A script has each as `lib.STATES` and so on."""

_COMMANDS_BY_ARITY = {
    1: (
        "DEL EXISTS GET HGETALL HKEYS HLEN HRANDFIELD HVALS LLEN LPOP MGET PTTL SCARD SMEMBERS SPOP "
        "SRANDMEMBER UNLINK ZCARD ZPOPMIN"
    ),
    2: (
        "HDEL HEXISTS HGET HMGET HSCAN INCRBY LINDEX MSET PEXPIRE RENAME RPUSH SADD SET SISMEMBER "
        "SMISMEMBER SREM SSCAN ZREM ZSCORE"
    ),
    3: (
        "HINCRBY HSET HSETNX LRANGE LSET LTRIM ZADD ZCOUNT ZRANGE ZRANGEBYLEX ZRANGEBYSCORE "
        "ZREMRANGEBYRANK ZREVRANGEBYSCORE"
    ),
}
COMMANDS = {command: count for count, names in _COMMANDS_BY_ARITY.items() for command in names.split()}
"""How many arguments each command takes. Redis wants that many when asked whether a user may run it."""
