"""Access tokens for a service principal."""

import time
from base64 import b64encode
from threading import Lock
from urllib.parse import urlsplit

from msgspec import Struct

from jobworker.errors import CredentialError, Throttled, Unavailable, Unreachable
from jobworker.http import Http, Reply
from jobworker.redaction import conceal
from jobworker.settings import Secret

# Databricks may refuse a token 30 s before its end. The rest is time to ride out a failed renewal.
_RENEW_AHEAD = 300.0
_RENEW_AGAIN_AFTER = 10.0


class _Discovery(Struct):
    token_endpoint: str


class _Grant(Struct):
    access_token: str
    expires_in: float | str


class OAuth:
    """Holds one token for all threads. Its errors all say that the call in hand was never sent."""

    def __init__(self, http: Http, client_id: Secret, client_secret: Secret) -> None:
        self._http, self._client_id, self._client_secret = http, client_id, client_secret
        self._lock = Lock()
        self._token_path: str | None = None
        self._token = ""
        self._renew_at = self._expires_at = 0.0

    def token(self, *, instead_of: str | None = None) -> str:
        """A live token. `instead_of` is one that was just refused."""
        # Without the timeout, the tenth thread in line for a hung endpoint would wait ten deadlines.
        if not self._lock.acquire(timeout=self._http.timeout):
            raise Unreachable(f"no OAuth token: {self._http.host} is slow to give one")
        try:
            if instead_of == self._token:
                self._renew_at = self._expires_at = 0.0
            if time.monotonic() >= self._renew_at:
                self._renew()
            return self._token
        finally:
            self._lock.release()

    def _renew(self) -> None:
        asked_at = time.monotonic()
        try:
            self._token, lifetime = self._fetch()
        except (Unavailable, Throttled, CredentialError) as error:
            if time.monotonic() < self._expires_at:
                self._renew_at = min(time.monotonic() + _RENEW_AGAIN_AFTER, self._expires_at)
            elif isinstance(error, Unavailable):
                raise Unreachable(f"no OAuth token: {error}", error.retry_after) from None
            else:
                raise
        else:
            self._expires_at = asked_at + lifetime
            self._renew_at = self._expires_at - min(_RENEW_AHEAD, lifetime / 2)

    def _fetch(self) -> tuple[str, float]:
        pair = f"{self._client_id.reveal()}:{self._client_secret.reveal()}"
        self._token_path = self._token_path or self._discover()
        reply = self._http.request(
            "POST",
            self._token_path,
            body=b"grant_type=client_credentials&scope=all-apis",
            headers={
                "Authorization": f"Basic {conceal(b64encode(pair.encode()).decode())}",
                "Content-Type": "application/x-www-form-urlencoded",
            },
        )
        if reply.status in (400, 401, 403):
            raise CredentialError(f"client_id and client_secret were refused: {reply.failure()}")
        # The body may hold a token, so an error must not quote it.
        try:
            grant = _answered(reply).json(_Grant)
            return conceal(grant.access_token), float(grant.expires_in)
        except (Unavailable, ValueError):
            if not reply.ok:
                raise
            raise Unavailable(f"{reply.host} answered without access_token and expires_in") from None

    def _discover(self) -> str:
        reply = self._http.request("GET", "/oidc/.well-known/oauth-authorization-server")
        endpoint = _answered(reply).json(_Discovery).token_endpoint
        if not endpoint.lower().startswith(f"{self._http.base_url}/"):
            raise CredentialError(
                f"{reply.host} names the token endpoint {endpoint!r}, but the client secret is sent only to "
                f"{self._http.base_url}. Set url to the workspace's own address"
            )
        return urlsplit(endpoint).path


def _answered(reply: Reply) -> Reply:
    if reply.ok:
        return reply
    error = reply.failure()
    if isinstance(error, Throttled | CredentialError):
        raise error
    raise Unavailable(str(error), reply.retry_after)
