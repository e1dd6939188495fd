"""Calls to the API server, and what its refusals mean."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from jobworker.backends.kubernetes.login import Credential, Login
from jobworker.backends.kubernetes.settings import KubernetesSettings
from jobworker.errors import (
    BadRequest,
    Blocked,
    CredentialError,
    Denied,
    Refused,
    RunMissing,
    ServiceError,
    Throttled,
    Unavailable,
)
from jobworker.http import Http, Reply, read_json, retried
from jobworker.job import Json
from jobworker.redaction import excerpt
from jobworker.settings.tls import Tls

WATCH_SECONDS = 1
_PAGE_SIZE = 500
# Of a burst of events, only the last are read. This is about 2,000 of them.
_WATCH_BYTES = 8 * 1024 * 1024
_RBAC = re.compile(r'cannot \w+ resource "')
_QUOTA = re.compile(r"exceeded quota|status unknown for quota|on resourcequotas")

T = TypeVar("T")
Query = Mapping[str, str | int]


class AlreadyExists(Refused):
    """An object has that name."""


class Conflict(Unavailable):
    """The object has changed since it was read, so nothing was done."""


class Gone(Unavailable):
    """The version that a watch or a listing was to go on from is too old."""


class _Details(msgspec.Struct):
    name: str = ""
    kind: str = ""


class _Refusal(msgspec.Struct):
    kind: str
    message: str = ""
    reason: str = ""
    details: _Details | None = None


class _Continuation(msgspec.Struct):
    token: str | None = msgspec.field(default=None, name="continue")
    version: str = msgspec.field(default="", name="resourceVersion")


class _Page(msgspec.Struct, Generic[T]):
    metadata: _Continuation
    items: list[T] | None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Api:
    def __init__(self, settings: KubernetesSettings, gate: Callable[[], None]) -> None:
        self._settings, self._gate = settings, gate
        self._login = Login(settings)
        self._current: tuple[tuple[Tls, str | None], Http] | None = None

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Query | None = None,
        keep_last: int | None = None,
    ) -> Reply:
        """A successful reply. The call is repeated only after a 401, which says that it had no effect."""
        credential = self._login.credential()
        reply = self._send(credential, method, path, body, query, keep_last)
        if reply.status == 401 and self._login.refused(credential):
            reply = self._send(self._login.credential(), method, path, body, query, keep_last)
        if not reply.ok:
            raise self._failure(reply, path)
        return reply

    @retried
    def get(self, path: str, shape: type[T], query: Query | None = None) -> T:
        return self.call("GET", path, query=query).json(shape)

    def list(self, path: str, shape: type[T], query: Query) -> Iterator[T]:
        page_shape: Any = _Page[shape]  # type: ignore[valid-type]
        query = {**query, "limit": _PAGE_SIZE}
        while True:
            page: _Page[T] = self.get(path, page_shape, query)
            yield from page.items or ()
            if not page.metadata.token:
                return
            query = {**query, "continue": page.metadata.token}

    def present_version(self, path: str) -> str:
        reply = self.call("GET", path, query={"limit": 1})
        if not (version := reply.json(_Page[msgspec.Raw]).metadata.version):
            # A watch from no version would begin by sending every object.
            raise Unavailable(f"{reply.host} listed {path} without a resourceVersion")
        return version

    def watch(self, path: str, shape: type[T], query: Query) -> Sequence[T]:
        """The objects as each change left them, oldest first, up to `WATCH_SECONDS` from now."""
        query = {**query, "watch": "true", "timeoutSeconds": WATCH_SECONDS}
        changed = []
        for line in self.call("GET", path, query=query, keep_last=_WATCH_BYTES).body.splitlines():
            with suppress(ValueError, RecursionError):  # A line may be cut, and one odd object stops nothing.
                event = read_json(line, _Event)
                if event.type == "ERROR":  # This is how a 410 comes once the reply has begun.
                    raise Gone(excerpt(line.decode(errors="replace"), 1000))
                changed.append(read_json(bytes(event.object), shape))
        return changed

    def close(self) -> None:
        if self._current:
            self._current[1].close()

    def _send(
        self,
        credential: Credential,
        method: str,
        path: str,
        body: Json | None,
        query: Query | None,
        keep_last: int | None,
    ) -> Reply:
        headers = {"Authorization": f"Bearer {credential.token}"} if credential.token else {}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        return self._http(credential.tls, credential.proxy).request(
            method, path, params=query, json=body, headers=headers, keep_last=keep_last
        )

    def _http(self, tls: Tls, proxy: str | None) -> Http:
        """A new certificate or proxy needs new connections. The old ones close once their calls are over."""
        current = self._current
        if not current or current[0] != (tls, proxy):
            url, timeout = self._settings.endpoint, self._settings.request_timeout
            http = Http(url, timeout=timeout, gate=self._gate, tls=tls, proxy=proxy)
            current = self._current = (tls, proxy), http
        return current[1]

    def _failure(self, reply: Reply, path: str) -> ServiceError:
        refusal = _refusal(reply)
        details = (refusal and refusal.details) or _Details()
        if reply.status == 404 and not details.name:
            return _not_served(reply, path)
        if not refusal:
            return reply.blocked() or reply.failure()
        message = f"{reply.host} answered {reply.status}: {excerpt(refusal.message, 1000)}"
        namespace = self._settings.namespace
        match reply.status:
            case 401:
                return CredentialError(f"{message}. The login has expired, or is not one of this cluster")
            case 403 if 'User "system:anonymous"' in refusal.message:
                return CredentialError(
                    f"{reply.host} answered 403 to a call with no login. Set token, client_cert or context"
                )
            case 403 | 409 if _QUOTA.search(refusal.message):
                return Throttled(f"waiting for room in a quota: {message}")
            case 403 if _RBAC.search(refusal.message):
                # Any other namespace, kind or resource concerns only the jobs that use it.
                concerns_all = path.startswith(f"/apis/batch/v1/namespaces/{namespace}/")
                return (CredentialError if concerns_all else Denied)(f"{message}. Add that to its Role")
            case 403 if f"namespace {namespace} because it is being terminated" in refusal.message:
                return Blocked(f"{message}. Create it again, or name another")
            case 403:
                return Denied(message)
            case 404 if details.kind == "namespaces":
                return (Blocked if details.name == namespace else Refused)(
                    f"{message}. Create it, or name another"
                )
            case 404:
                return RunMissing(message)
            case 409:
                return (AlreadyExists if refusal.reason == "AlreadyExists" else Conflict)(message)
            case 400 | 422:
                return BadRequest(message)
            case 410:
                return Gone(message)
        return reply.failure(refusal.message)


def _refusal(reply: Reply) -> _Refusal | None:
    """The API server's own account. Something in front of it gives none."""
    try:
        refusal = read_json(reply.body, _Refusal)
    except (ValueError, RecursionError):
        return None
    return refusal if refusal.kind == "Status" else None


def _not_served(reply: Reply, path: str) -> ServiceError:
    if path.startswith(("/api/", "/apis/batch/", "/apis/authorization.k8s.io/")):
        return Blocked(f"{reply.host} answered 404 for {path}, which every cluster serves. Check url")
    return Refused(f"{reply.host} answered 404 for {path}. Install the operator that serves this kind")
