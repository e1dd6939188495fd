"""What a value without quotes means in YAML, which depends on where it stands."""

import json
import re
from contextlib import suppress
from typing import Any

Keys = tuple[str, ...]
"""Those that lead to a value. Lists on the way do not count."""

# Longer digit strings are ids: no service's integers pass 64 bits.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?")
_NULLS = ("null", "Null", "NULL", "~", "")
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(_NULLS, None),
}

_KUBECTL_WORDS = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF"), False),
}
_KUBECTL_OCTAL = re.compile(r"[-+]?0[0-7]+")
_KUBECTL_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LABEL_MAPS = ("labels", "annotations", "matchLabels", "nodeSelector")
# Kubernetes and the usual operators take only text in these, so kubectl's 1.1 for 1.10 would be refused.
_TEXT_FIELD = re.compile(r"image|key|name|namespace|values?|subdomain|hostname|.*(Name|Version|[Pp]ath)")
_TEXT_MAP = re.compile(r"data|stringData|envVars|rayStartParams|volumeAttributes|.*Conf")


def lossless(text: str) -> Any:
    """A number only if it would be written back the same, so 1.10 and 0123 stay text."""
    if _NUMBER.fullmatch(text) and str(number := json.loads(text)) == text:
        return number
    return _WORDS.get(text, text)


def in_spec(keys: Keys, text: str) -> Any:
    return lossless(text)


def in_slice(keys: Keys, text: str) -> Any:
    return _as_text(text) if keys[:1] in (("connection",), ("dimensions",)) else lossless(text)


def in_workflow(keys: Keys, text: str) -> Any:
    match keys:
        case ("defaults", *within):
            return in_workflow(("steps", "", *within), text)
        case ("steps", _, "labels", _):
            return _as_text(text) or ""
        case ("name",) | ("steps", _, "name" | "connection" | "after" | "retry_on" | "dimensions", *_):
            return _as_text(text)
        case ("steps", _, "if" | "spec_file"):
            return _as_text(text)
        case ("steps", _, "slices", *_):
            return in_slice(keys[3:], text)
    return lossless(text)


def in_schedule(keys: Keys, text: str) -> Any:
    """Its options are those of a step."""
    return in_workflow(keys[1:] if keys[:1] == ("workflow",) else ("steps", "", *keys), text)


def in_manifest(keys: Keys, text: str) -> Any:
    """What kubectl makes of it, unless only text can stand there."""
    *_, parent, key = "", *keys
    if parent in _LABEL_MAPS:
        return _as_text(text) or ""
    if key in ("args", "arguments", "command") or (parent, key) == ("env", "value"):
        return _as_text(text)
    if _TEXT_FIELD.fullmatch(key) or _TEXT_MAP.fullmatch(parent):
        return lossless(text)
    number = _kubectls_number(text)
    return _KUBECTL_WORDS.get(text, _WORDS.get(text, text)) if number is None else number


def _as_text(text: str) -> str | None:
    return None if text in _NULLS else text


def _kubectls_number(text: str) -> int | float | None:
    if not (text.isascii() and re.match(r"[-+0-9]|\.[0-9]", text)):
        return None
    digits = text.replace("_", "")
    number: int | float | None = None
    with suppress(ValueError):
        number = int(digits, 8 if _KUBECTL_OCTAL.fullmatch(digits) else 0)
    if number is None and _KUBECTL_FLOAT.fullmatch(digits):
        number = float(digits)
    if number is None or abs(number) >= 2**63:
        return None
    return int(number) if number == int(number) else number
