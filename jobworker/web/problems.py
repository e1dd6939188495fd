"""Which HTTP status each error gets, and its RFC 9457 form."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from jobworker import errors
from jobworker.redaction import excerpt

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"

_DETAIL_CHARACTERS = 2000
# The first that fits counts.
_STATUSES: dict[type[Exception], int] = {
    errors.JobNotFound: 404,
    errors.KeyConflict: 409,
    errors.WrongState: 409,
    errors.ConfigError: 503,
    errors.UsageError: 422,
    errors.StoreUnavailable: 503,
    errors.NewerFormat: 503,
    errors.ServiceError: 502,
    errors.JobworkerError: 500,
}
_HEADERS = {
    401: {"WWW-Authenticate": 'Bearer realm="jobworker"'},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


class Problem(Exception):
    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.detail = status, excerpt(detail, _DETAIL_CHARACTERS)
        self.title = HTTPStatus(status).phrase
        self.headers = {**_HEADERS.get(status, {}), **(headers or {})}

    def as_json(self) -> JSONResponse:
        body = {"type": "about:blank", "title": self.title, "status": self.status, "detail": self.detail}
        return JSONResponse(body, self.status, self.headers, MEDIA_TYPE)


def problem_of(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        return _invalid(error)
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, ValueError | RecursionError):  # How FastAPI reports the rarer faults.
            return Problem(400, "The body is not JSON in UTF-8, or is too deep, or has too long a number.")
        detail = "There is nothing at this address." if error.status_code == 404 else error.detail
        return Problem(error.status_code, detail, error.headers)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return Problem(status, str(error))
    log.error("a request failed", exc_info=error)
    return Problem(500, "This is a fault in jobworker. The server's log has the cause.")


def _invalid(error: RequestValidationError) -> Problem:
    """Values are not repeated, since they may be secret."""
    faults = []
    for fault in error.errors():
        if fault["type"] == "json_invalid" and fault["loc"][0] == "body":
            return Problem(400, f"The body is not JSON: {fault['ctx']['error']}.")
        if isinstance(fault.get("input"), bytes):
            return Problem(415, "Send the body with Content-Type: application/json.")
        where, *path = fault["loc"]
        place = ".".join(map(str, path[:1] if where == "query" else path)) or where
        faults.append(f"{place}: {fault['msg'].removeprefix('Value error, ')}")
    return Problem(422, "; ".join(faults))
