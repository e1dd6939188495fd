"""The console's sessions. A cookie is a random text, which Redis knows only by its hash."""

import hmac
import secrets
from collections.abc import Collection
from hashlib import sha256

import msgspec

from jobworker.client.threads import Threads
from jobworker.config.login import Login
from jobworker.store import Store
from jobworker.store.scripts import Text
from jobworker.web.access import Caller, Tokens

SESSION_COOKIE = "jobworker_session"
TOKEN_SECONDS = 7 * 86400
# The provider is asked only at the start, so one who has left a group keeps its role this long.
PERSON_SECONDS = 12 * 3600


class _OfToken(msgspec.Struct, tag=True):
    name: str
    proof: str
    """Made of the token's secret and the cookie, so that the session ends when that secret changes."""


class _OfPerson(msgspec.Struct, tag=True):
    name: str
    client: tuple[str, str]
    """The issuer, and our id there."""
    entries: frozenset[str]
    """Those of `roles` that named them."""


class Sessions:
    """A session has no role of its own. That comes from the config at each use."""

    def __init__(self, store: Store, tokens: Tokens, login: Login | None) -> None:
        self._stored, self._tokens, self._login = store.sessions, tokens, login
        self._threads = Threads("sessions")

    async def start_for_token(self, name: str, secret: str) -> str:
        """Gives the cookie."""
        cookie = secrets.token_urlsafe(32)
        return await self._start(cookie, _OfToken(name, _proof(secret, cookie)), TOKEN_SECONDS)

    async def start_for_person(self, login: Login, name: str, entries: Collection[str]) -> str:
        session = _OfPerson(name, (login.issuer, login.client_id), frozenset(entries))
        return await self._start(secrets.token_urlsafe(32), session, PERSON_SECONDS)

    async def caller_of(self, cookie: str) -> Caller | None:
        return await self._threads.run(self._caller_of, cookie)

    async def end(self, cookie: str) -> None:
        await self._threads.run(self._stored.end, _hash(cookie))

    async def _start(self, cookie: str, session: _OfToken | _OfPerson, seconds: int) -> str:
        await self._threads.run(
            self._stored.start, _hash(cookie), Text(msgspec.json.encode(session)), seconds
        )
        return cookie

    def _caller_of(self, cookie: str) -> Caller | None:
        try:
            session = msgspec.json.decode(self._stored.read(_hash(cookie)) or b"", type=_OfToken | _OfPerson)
        except msgspec.DecodeError:
            return None
        if isinstance(session, _OfToken):
            token = self._tokens.by_name(session.name)
            return token[0] if token and _proof(token[1], cookie) == session.proof else None
        if not self._login or session.client != (self._login.issuer, self._login.client_id):
            return None
        role = self._login.role_of(session.entries)
        return Caller(session.name, role, is_person=True) if role else None


def _hash(cookie: str) -> str:
    return sha256(cookie.encode(errors="replace")).hexdigest()


def _proof(secret: str, cookie: str) -> str:
    return hmac.new(cookie.encode(), secret.strip().encode(errors="replace"), sha256).hexdigest()
