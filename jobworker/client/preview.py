"""The create request that a submit would lead to, made without Redis, secrets or a call."""

from collections.abc import Mapping
from typing import Any

import msgspec

from jobworker.backends.base import Request, Submission, warnings_about
from jobworker.job import Json
from jobworker.operations.connections import Connections
from jobworker.redaction import redact
from jobworker.spec.checks import check_job, ways_of
from jobworker.spec.options import read_options
from jobworker.spec.references import may_refer

# An attempt's mark is made from the job's id, and a job gets its id only when it is stored.
_STAND_IN_ID = "0" * 20


def preview(connections: Connections, connection: str, spec: Json, values: Mapping[str, Any]) -> Request:
    options = read_options(values)
    specs = check_job(connections.backend, connection, spec, options)
    requests, warnings = [], []
    for number, (name, _) in enumerate(ways_of(connection, spec, options)):
        backend, stored = connections.backend(name), specs[number]
        place = f"slice {number}: " if options.slices else ""
        if may_refer(stored):
            requests.append(Request(None, "", {}, msgspec.json.decode(stored)))
            warnings.append(
                f"{place}${{after...}} is filled in when the job starts, so this is only its spec"
            )
            continue
        submission = Submission(_STAND_IN_ID, 1, msgspec.json.decode(stored), options.name)
        requests.append(backend.preview(submission))
        warnings += [place + warning for warning in warnings_about(backend, submission.spec)]
    if options.approval:
        warnings.append(f"nothing is sent until somebody approves: {options.approval}")
    first = requests[0]
    return Request(first.method, redact(first.url), _masked(first.headers), _masked(first.body), warnings)


def _masked(value: Any) -> Any:
    match value:
        case Mapping():
            return {key: _masked(inner) for key, inner in value.items()}
        case list():
            return [_masked(inner) for inner in value]
        case str():
            return redact(value)
    return value
