"""Who is calling, and what they may do."""

import hmac
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

from jobworker.config import Config
from jobworker.config.tokens import ROLES, Role, Token
from jobworker.errors import CredentialError
from jobworker.settings import Secret
from jobworker.web.problems import Problem

log = logging.getLogger(__name__)

# No table can have this name.
_ADMIN = "@admin"


@dataclass(frozen=True)
class Caller:
    name: str | None
    """Their token's name, or a person's address. `None` for one who may read without either."""
    role: Role = "read"
    connections: frozenset[str] | None = None
    """`None` for all."""
    is_person: bool = False
    """Whether they came through `[login]`."""

    def __str__(self) -> str:
        return str(self.name) if self.is_person else "this token"

    @property
    def is_confined(self) -> bool:
        return self.connections is not None

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def may_use(self, connections: Iterable[str]) -> bool:
        return self.connections is None or self.connections.issuperset(connections)

    def require(self, role: Role, action: str) -> None:
        if not self.has(role):
            raise Problem(403, f"{action} needs the role {role}, and {self} has {self.role}.")

    def require_connections(self, connections: Iterable[str]) -> None:
        for connection in connections:
            if not self.may_use([connection]):
                known = ", ".join(sorted(self.connections or ()))
                raise Problem(403, f"This token is for {known}, and not for the connection {connection!r}.")


ANYONE = Caller(None)


def needs_sign_in(config: Config) -> bool:
    """A wrong table counts too, or a typo would open the console."""
    return bool(config.tokens or config.set_aside("tokens") or config.login or config.set_aside("login"))


class Tokens:
    """Secrets are read at each use, so that they can rotate. That may block, as a secret may be a command."""

    def __init__(self, config: Config, admin_token: str | None) -> None:
        admin = {_ADMIN: Token(secret=Secret(text=admin_token), role="admin")} if admin_token else {}
        # Commands are tried last, so that one that hangs does not delay the other kinds.
        self._tokens = dict(
            sorted((admin | config.tokens).items(), key=lambda each: bool(each[1].secret.command))
        )
        self._unreadable: set[str] = set()

    @property
    def may_block(self) -> bool:
        """A variable that the process lacks is looked for in `.env`, which is a file."""
        secrets = (token.secret for token in self._tokens.values())
        return not all(secret.text or (secret.env and secret.env in os.environ) for secret in secrets)

    def log_unreadable(self) -> None:
        """Commands are left until they are needed, since one may hang."""
        for name, token in self._tokens.items():
            if not token.secret.command:
                self._secret(name, token)

    def by_secret(self, given: str) -> Caller | None:
        digest = _digest(given.strip())
        found = (caller for caller, secret in self._secrets() if hmac.compare_digest(_digest(secret), digest))
        return next(found, None)

    def by_name(self, name: str) -> tuple[Caller, str] | None:
        """With its secret."""
        token = self._tokens.get(name)
        if not token or (secret := self._secret(name, token)) is None:
            return None
        return Caller(name, token.role, frozenset(token.connections or ()) or None), secret

    def _secrets(self) -> Iterator[tuple[Caller, str]]:
        return filter(None, map(self.by_name, self._tokens))

    def _secret(self, name: str, token: Token) -> str | None:
        try:
            secret = token.secret.reveal()
        except CredentialError as error:
            if name not in self._unreadable:
                log.error("[tokens.%s] lets nobody in: %s", name, error)
            self._unreadable.add(name)
            return None
        self._unreadable.discard(name)
        return secret


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()
