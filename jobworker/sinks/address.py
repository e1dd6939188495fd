"""A sink's address, which is often its credential too, and may be a secret that rotates."""

import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from jobworker.errors import CredentialError
from jobworker.http import Http, HttpRequest, Reply
from jobworker.http.carrier import Steps
from jobworker.redaction import MASK, conceal
from jobworker.settings import Secret, SinkSettings, check_http_url
from jobworker.settings.tls import Tls

# Long, and more than lower-case words.
_LIKE_A_TOKEN = re.compile(r"(?=.*[A-Z0-9]).{12,}")
# A piece of a name that a person chose, such as DataPlatform, ETLAlerts, prod2 or 2026.
_WORDS = re.compile(r"([A-Z]{2,4}|[a-z]{2,12})?([A-Z][a-z]{2,11})*\d{0,4}|v\d")
# The short words count only in a parameter's name, since names such as Design and Compass hold them too.
_NAMES_A_CREDENTIAL = re.compile(r"(?i)token|secret|password|(auth|key|pass|sig|code)[^=]*=.")
# How receivers say that an address or a credential is no longer good.
STALE_CREDENTIAL = (401, 403, 404, 410)


def conceal_address(url: str) -> str:
    """Have its path and query masked from now on, also where a request's line is quoted."""
    address = urlsplit(url)
    target = address._replace(scheme="", netloc="", fragment="").geturl()
    if target.strip("/"):
        tokens = filter(None, map(_token_in, (*address.path.split("/"), *address.query.split("&"))))
        lines = f"POST {target} HTTP", f"HEAD {target} HTTP", f"POST {target}/"
        _conceal_all((url, address.netloc + target, *lines, *tokens))
    return url


def without_address(text: str, url: str) -> str:
    """Error pages repeat the path and the query."""
    address = urlsplit(url)
    for private in filter(None, (address.query, address.path.strip("/"))):
        text = text.replace(private, MASK).replace(unquote(private), MASK)
    return text


def http_for(settings: SinkSettings) -> Http:
    if isinstance(settings.url, Secret):
        return _SecretHttp(settings.url, settings)
    return Http.from_settings(settings, settings.url)


def _token_in(part: str) -> str | None:
    """Of one part of an address. A mere name is none: it may be in any run's outputs, which need it."""
    value = part.rstrip("=").partition("=")[2] or part
    is_name = all(map(_WORDS.fullmatch, re.split(r"[-_. ]", unquote(value))))
    suspect = not is_name or _NAMES_A_CREDENTIAL.search(part)
    return value if suspect and _LIKE_A_TOKEN.fullmatch(value) else None


def _conceal_all(texts: Iterable[str]) -> None:
    for text in texts:
        conceal(text, lasting=True)
        conceal(unquote(text), lasting=True)


class _SecretHttp(Http):
    """Reads the address at each call, so that a missing one holds up only this sink, until it is there."""

    def __init__(self, secret: Secret, settings: SinkSettings) -> None:
        super().__init__("", timeout=settings.request_timeout, tls=Tls.of(settings))
        self._secret = secret

    def _call(self, request: HttpRequest) -> Steps[Reply]:
        given = self._secret.reveal()
        self._move_to(given.rstrip("/") if request.path else given)
        reply = yield from super()._call(request)
        if reply.ok:
            return reply
        if reply.status in STALE_CREDENTIAL and request.method != "HEAD":
            self._secret.refused(given)
        return replace(reply, body=without_address(reply.text, given).encode())

    def _move_to(self, url: str) -> None:
        if url == self.base_url:
            return
        try:
            address = urlsplit(conceal_address(check_http_url(url)))
        except ValueError as error:
            raise CredentialError(f"url: the secret's value {error}") from None
        # Some receivers put the token in the host's name.
        _conceal_all(filter(_token_in, (address.hostname or "").split(".")))
        self.move_to(url)
