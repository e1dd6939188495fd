"""Fills in a call's `${...}`, each value encoded for its place."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from jobworker.errors import InvalidSpec
from jobworker.spec.params import as_text

REFERENCE = re.compile(r"\$\{([^{}]*)\}")

Values = Mapping[str, Any]
"""By the name between the braces, such as "id" or "spec.queue"."""

_LONGEST = 4000
_PORTS = {"http": 80, "https": 443}


def fill_path(template: str, values: Values, base_url: str) -> str:
    """What to add to `base_url`. A reference at the very start stands for a URL that the service gave."""
    path, mark, query = template.partition("?")
    start = ""
    if leading := REFERENCE.match(path):
        start, path = _under(base_url, _text(leading[1], values)), path[leading.end() :]
    start, _, its_query = start.partition("?")
    path = REFERENCE.sub(lambda found: _in_path(found[1], values), path)
    if mark:
        query = REFERENCE.sub(lambda found: quote(_text(found[1], values), safe=""), query)
    query = "&".join(filter(None, (its_query, query)))
    return start + path + (f"?{query}" if query else "")


def fill_text(template: str, values: Values) -> str:
    return REFERENCE.sub(lambda found: _text(found[1], values), template)


def fill_header(name: str, template: str, values: Values) -> str:
    text = fill_text(template, values)
    if not (text.isascii() and text.isprintable()):
        raise InvalidSpec(f"{template} goes in the header {name}, so it must be one line of ASCII")
    return text


def fill_json(template: Any, values: Values) -> Any:
    """A string that is only a reference becomes the value itself, with its type."""
    if isinstance(template, dict):
        return {key: fill_json(inner, values) for key, inner in template.items()}
    if isinstance(template, list):
        return [fill_json(inner, values) for inner in template]
    if not isinstance(template, str) or "${" not in template:
        return template
    if alone := REFERENCE.fullmatch(template):
        return None if alone[1] == "null" else _value(alone[1], values)
    return REFERENCE.sub(lambda found: as_text(_value(found[1], values)), template)


def _value(name: str, values: Values) -> Any:
    if (value := values.get(name)) is None:
        raise InvalidSpec(
            f"${{{name}}} has no value for this run. It was attached, or the table has changed, "
            "or the service's reply lacked it"
        )
    return value


def _text(name: str, values: Values) -> str:
    value = _value(name, values)
    if isinstance(value, dict | list) or len(text := as_text(value)) > _LONGEST:
        raise InvalidSpec(
            f"{name} goes in a URL or a header, "
            f"so it must be a number, or text of up to {_LONGEST:,} characters"
        )
    return text


def _in_path(name: str, values: Values) -> str:
    text = _text(name, values)
    # An encoded slash is no safe shelter for "..", since many proxies decode a path before they tidy it.
    if not text.strip("/") or _has_dots(text):
        raise InvalidSpec(f"{name} is {text[:100]!r}, which in a URL's path would lead to another path")
    return quote(text, safe="" if name.startswith("spec.") else "/")


def _has_dots(path: str) -> bool:
    return any(part.partition(";")[0] in (".", "..") for part in re.split(r"[/\\]", path))


def _under(base_url: str, url: str) -> str:
    """The part of `url` after the connection's own. Elsewhere, the call would give its credentials away."""
    try:
        own, given = urlsplit(base_url), urlsplit(urljoin(base_url + "/", url))
        origins = {(at.scheme, at.hostname, at.port or _PORTS.get(at.scheme)) for at in (own, given)}
        is_under = len(origins) == 1 and f"{given.path}/".startswith(f"{own.path}/")
    except ValueError:
        is_under = False
    if not is_under or _has_dots(unquote(given.path)):
        # Its query may hold a signature.
        raise InvalidSpec(
            f"the address {url.partition('?')[0][:200]!r} is not under the connection's url, {base_url}, "
            "so it is not followed. If it is the service's own, shorten url and lengthen the calls' paths"
        )
    return given.path.removeprefix(own.path) + (f"?{given.query}" if given.query else "")
