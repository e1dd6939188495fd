"""Signing in to the console with OpenID Connect."""

from collections.abc import Collection
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from jobworker.config.tokens import ROLES, Role
from jobworker.http.loopback import is_loopback
from jobworker.settings import HttpUrl, Secret, Table


def _encrypted(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("must start with https://, since the client secret is sent there")
    return url


def _folded(address: str) -> str:
    """Only ASCII is folded, since the Kelvin sign would pass for a k."""
    return address.lower() if address.isascii() else address


class Login(Table):
    issuer: Annotated[HttpUrl, AfterValidator(_encrypted)]
    """The provider's address, under which it serves /.well-known/openid-configuration."""
    client_id: str = Field(min_length=1)
    client_secret: Secret
    roles: dict[Role, tuple[Annotated[str, Field(min_length=1)], ...]] = Field(min_length=1)
    """For each role, the groups and the addresses that have it. Anyone else gets nothing."""
    scopes: tuple[str, ...] = ()
    """What to ask for beside openid, email and profile. Some providers give groups only with "groups"."""
    groups_claim: str = "groups"
    """The claim that lists a person's groups."""

    def entries_for(self, address: str | None, groups: Collection[object]) -> set[str]:
        """Those of `roles` that name this person."""
        entries = (entry for named in self.roles.values() for entry in named)
        return {entry for entry in entries if entry in groups or _folded(entry) == _folded(address or "")}

    def role_of(self, entries: Collection[str]) -> Role | None:
        held = (role for role, named in self.roles.items() if any(entry in named for entry in entries))
        return max(held, key=ROLES.index, default=None)
