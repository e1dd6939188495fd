"""The OpenID Connect provider of the package oidc-provider-mock, on loopback."""

import warnings
from contextlib import contextmanager
from operator import attrgetter

import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request


@contextmanager
def provider(people):
    """Takes each person's claims by their `sub`, and gives the issuer."""
    with warnings.catch_warnings(record=True), pytest.MonkeyPatch.context() as patch:
        from oidc_provider_mock import User, _app, run_server_in_thread

        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        _follow_renamings(patch, _app.OpenIDCode)
        users = [User(sub=sub, claims=claims) for sub, claims in people.items()]
        with run_server_in_thread(require_nonce=True, user_claims=users) as server:
            yield f"http://127.0.0.1:{server.server_port}"


def _follow_renamings(patch, grant):
    """Version 0.3.4 uses names that Authlib 1.10 has dropped. They are all on the provider's side."""
    for name in ("redirect_uri", "data"):
        patch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    for name, read in {
        "resolve_client_private_key": lambda config, _: config["key"],
        "get_client_algorithm": lambda config, _: config["alg"],
        "get_client_claims": lambda config, client: {"iss": config["iss"], "aud": [client.get_client_id()]},
    }.items():
        patch.setattr(grant, name, lambda self, client, read=read: read(self.get_jwt_config(None), client))
