"""Makes a run's outputs fit to store."""

import json
from typing import Any

from jobworker.job import Json
from jobworker.redaction import excerpt

MAX_OUTPUT_BYTES = 1024 * 1024
_SHORTEST_TEXT = 256


def fit_outputs(outputs: Json) -> str:
    """JSON without secrets. Over the limit, the longest texts lose their middle and `truncated` is set."""
    longest = MAX_OUTPUT_BYTES
    while longest >= _SHORTEST_TEXT:
        text = json.dumps(_shorten(outputs, longest), ensure_ascii=False, separators=(",", ":"))
        if len(text.encode()) < MAX_OUTPUT_BYTES:
            return text
        outputs, longest = {**outputs, "truncated": True}, longest // 2
    return '{"truncated":true}'


def _shorten(value: Any, longest: int) -> Any:
    if isinstance(value, str):
        return excerpt(value, longest)
    if isinstance(value, dict):
        return {_shorten(key, longest): _shorten(item, longest) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shorten(item, longest) for item in value]
    return value
