"""The API server's refusals, selectors, versions and pages."""

import itertools
import re
import time
from collections.abc import Callable, Mapping, Sequence

from jobworker.job import Json
from jobworker.simulators.server import Request, Response

_REASONS = {400: "BadRequest", 401: "Unauthorized", 403: "Forbidden", 404: "NotFound", 409: "Conflict"}
_REQUIREMENT = re.compile(r"([\w./-]+)(?:==?([\w.-]*)| in \(([^)]*)\))?")
# All objects share one sequence, as in etcd. It goes on rising when a simulator is started again.
_versions = itertools.count(time.time_ns() // 1000)


def next_version() -> str:
    return str(next(_versions))


def refusal(code: int, message: str, reason: str = "", details: Json | None = None) -> Response:
    status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "code": code}
    reason = reason or _REASONS[code]
    return Response(code, status | {"message": message, "reason": reason, "details": details or {}})


def not_found(plural: str, name: str) -> Response:
    return refusal(404, f'{plural} "{name}" not found', details={"name": name, "kind": plural})


def selector(text: str) -> Callable[[Mapping[str, str]], bool]:
    """Understands `key`, `key=value` and `key in (a,b)`, with commas between them."""
    allowed: dict[str, set[str] | None] = {}
    for requirement in filter(None, re.split(r",(?![^(]*\))", text)):
        if not (parts := _REQUIREMENT.fullmatch(requirement.strip())):
            raise ValueError(f"cannot read the selector {requirement!r}")
        values = parts[3] or parts[2]
        allowed[parts[1]] = None if values is None else set(map(str.strip, values.split(",")))
    return lambda fields: all(
        key in fields and (values is None or fields[key] in values) for key, values in allowed.items()
    )


def page(request: Request, items: Sequence[Json]) -> Response:
    """In the order of their names. The last name is the token for the next page."""
    after = request.query.get("continue", "")
    rest = sorted((item for item in items if _name(item) > after), key=_name)
    shown = rest[: int(request.query.get("limit", 0)) or None]
    metadata = {"continue": _name(shown[-1])} if len(shown) < len(rest) else {}
    return Response(200, {"metadata": metadata | {"resourceVersion": next_version()}, "items": shown})


def _name(item: Json) -> str:
    return str(item["metadata"]["name"])
