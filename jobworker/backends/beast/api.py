"""Calls to Beast, with the connection's credentials."""

from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec

from jobworker.backends.base import Request
from jobworker.backends.beast.boxer import Boxer
from jobworker.backends.beast.settings import BeastSettings
from jobworker.errors import BadRequest, CredentialError, Denied, Unavailable
from jobworker.http import Exchange, Http, HttpRequest, Reply, retried_exchange, segment
from jobworker.job import Json
from jobworker.redaction import MASK, excerpt

T = TypeVar("T")

RunId = Annotated[str, msgspec.Meta(min_length=1)]


class _Acceptance(msgspec.Struct):
    id: RunId


class _Unauthorized(CredentialError):
    """A 401, which a new token may mend."""


def _submit_path(job_name: str) -> str:
    return f"/job/submit/{segment(job_name)}"


class Api:
    def __init__(self, settings: BeastSettings, http: Http) -> None:
        self._http, self.complete = http, http.complete
        self._boxer = None
        if settings.boxer_url and settings.boxer_provider and settings.token:
            self._boxer = Boxer(
                Http.from_settings(settings, settings.boxer_url.rstrip("/")),
                settings.boxer_provider,
                settings.token,
            )

    def create(self, job_name: str, body: Json) -> str:
        """Start a run, and return its id. Only a 401, which starts nothing, is repeated."""
        path = _submit_path(job_name)
        reply = self.complete(self._authorized(lambda token: self._request("POST", path, token, body)))
        if reply.status == 403:  # the same credential has just looked the tag up, so this is about the job
            raise Denied(str(reply.failure()))
        if reply.status in (400, 422):
            raise BadRequest(str(reply.failure()))
        if not reply.ok:
            raise reply.failure()
        if reply.status != 202:
            raise Unavailable(
                f"{reply.host} answered {reply.status} in place of 202: {excerpt(reply.text, 200)!r}"
            )
        return reply.json(_Acceptance).id

    def preview(self, job_name: str, body: Json) -> Request:
        login = {"Authorization": f"Bearer {MASK}"} if self._boxer else {}
        url = self._http.base_url + _submit_path(job_name)
        return Request("POST", url, login | {"Content-Type": "application/json"}, body)

    def get(self, path: str, shape: type[T]) -> T | None:
        return self.complete(self.getting(path, shape))

    def getting(self, path: str, shape: type[T]) -> Exchange[T | None]:
        """The reply as `shape`, or `None` for a 404."""
        return self._authorized(lambda token: self._get(path, token, lambda reply: reply.json(shape)))

    def get_end(self, path: str, most_bytes: int, read: Callable[[Reply], T]) -> T | None:
        """Like `get`, for a reply of any length. `read` gets its last bytes."""
        return self.complete(self._authorized(lambda token: self._get(path, token, read, most_bytes)))

    def close(self) -> None:
        if self._boxer:
            self._boxer.close()

    def _authorized(self, call: Callable[[str | None], Exchange[T]]) -> Exchange[T]:
        token = self._boxer.token() if self._boxer else None
        try:
            return (yield from call(token))
        except _Unauthorized as error:
            if self._boxer is None:
                raise CredentialError(
                    f"{error}. The call was anonymous: set boxer_url, boxer_provider and token"
                ) from None
            return (yield from call(self._boxer.token(rejected=token)))

    @retried_exchange
    def _get(
        self, path: str, token: str | None, read: Callable[[Reply], T], keep_last: int | None = None
    ) -> Exchange[T | None]:
        reply = yield from self._request("GET", path, token, keep_last=keep_last)
        if reply.status == 404:
            return None
        if not reply.ok:
            raise reply.failure()
        return read(reply)

    def _request(
        self,
        method: str,
        path: str,
        token: str | None,
        body: Json | None = None,
        keep_last: int | None = None,
    ) -> Exchange[Reply]:
        headers = {"Authorization": f"Bearer {token}"} if token else None
        reply: Reply = yield HttpRequest(method, path, json=body, headers=headers, keep_last=keep_last)
        if blocked := reply.blocked():
            raise blocked
        if reply.status == 401:
            raise _Unauthorized(str(reply.failure()))
        return reply
