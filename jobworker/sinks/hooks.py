"""What the sinks share that post to an address which is its own credential."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import field_validator

from jobworker.errors import CredentialError, Refused, ServiceError, Throttled, TooLarge, Unavailable
from jobworker.http import Http, Reply
from jobworker.settings import Secret, SinkSettings
from jobworker.settings.headers import Headers, header_value
from jobworker.sinks.address import STALE_CREDENTIAL, conceal_address, without_address


class HookSettings(SinkSettings):
    @field_validator("url")
    @classmethod
    def _masked(cls, url: str | Secret) -> str | Secret:
        """A run may print a part of the address to a process that has made no call to it."""
        if isinstance(url, str):
            conceal_address(url)
        elif not url.command:
            with suppress(CredentialError, ValueError):  # the first call reports these
                conceal_address(url.reveal())
        return url


def post(http: Http, path: str, body: bytes, given: Headers, ours: Mapping[str, str]) -> Reply:
    """With the table's own headers, whose secrets are read anew if the receiver refuses them."""
    own = {name: header_value(f"headers.{name}", value) for name, value in given.items()}
    reply = http.request("POST", path, body=body, headers={**own, **ours})
    for name, value in given.items():
        if reply.status in STALE_CREDENTIAL and isinstance(value, Secret):
            value.refused(own[name])
    return reply


def failure_of(reply: Reply, url: str) -> ServiceError:
    """Only a verdict on the body may cost an event. A wrong address or secret can be mended."""
    message = reply.describe(without_address(reply.text, url))
    match reply.status:
        case 400 | 422:
            return Refused(message)
        case 413:
            return TooLarge(message)
        case 429:
            return Throttled(message, reply.retry_after)
    return Unavailable(message, reply.retry_after)
