"""Asks an OpenID Connect provider who a person is. Authlib speaks the protocol and checks the ID token."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session

from jobworker.config.login import Login
from jobworker.redaction import excerpt
from jobworker.web.problems import Problem

log = logging.getLogger(__name__)

_TIMEOUT = 15


class Person(NamedTuple):
    name: str
    """Their address, or else the provider's own id for them."""
    entries: set[str]
    """Those of `roles` that name them."""


class _Client(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    client_cls = OAuth2Session


def begin(login: Login, callback: str) -> dict[str, str]:
    """The `url` to send the browser to, and the `state`, `nonce` and `code_verifier` that it is to keep."""
    with _client(login) as client:
        return client.create_authorization_url(callback)


def finish(login: Login, callback: str, code: str, kept: Mapping[str, str]) -> Person:
    with _client(login) as client:
        token = client.fetch_access_token(callback, code=code, code_verifier=kept["code_verifier"])
        ours: Any = {"aud": {"essential": True, "value": login.client_id}}
        claims = token["userinfo"] = client.parse_id_token(token, kept["nonce"], claims_options=ours)
        if not claims:
            raise ValueError("it gave no ID token")
        # Some providers keep the ID token small, and have the address and the groups only here.
        more = client.userinfo(token=token) if "userinfo_endpoint" in client.server_metadata else claims
    known = {**more, **claims}
    address, groups = known.get("email"), known.get(login.groups_claim)
    verdicts = {
        str(each["email_verified"]).lower() in ("true", "1")
        for each in (claims, more)
        if "email_verified" in each
    }
    if False in verdicts or not isinstance(address, str) or "@" not in address[1:]:
        address = None
    # A provider that gives no verdict may let people type any address, so that one earns no role.
    entries = login.entries_for(
        address if verdicts else None, groups if isinstance(groups, list) else [groups]
    )
    return Person(address or f"sub:{claims['sub']}", entries)


@contextmanager
def _client(login: Login) -> Iterator[_Client]:
    """A new one each time, so that the secret and the provider's keys can rotate."""
    try:
        client = _Client(
            FrameworkIntegration("login"),
            client_id=login.client_id,
            client_secret=login.client_secret.reveal(),
            server_metadata_url=f"{login.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(("openid", "email", "profile", *login.scopes))),
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT,
            },
        )
        methods = client.load_server_metadata().get("token_endpoint_auth_methods_supported")
        if methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        yield client
    except Exception as error:  # Its words are the provider's, and not for one who has not signed in.
        log.error("[login]: signing in at %s failed: %s", login.issuer, excerpt(repr(error), 500))
        raise Problem(502, "Signing in at the provider failed. The server's log has the cause.") from None
