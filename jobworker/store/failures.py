"""Turns the errors of Redis into ours, each with its cause and its remedy."""

import re
from collections.abc import Callable

from redis import Redis, RedisError, ResponseError
from redis.exceptions import AuthenticationError, NoPermissionError, OutOfMemoryError
from redis.sentinel import MasterNotFoundError

from jobworker.errors import JobworkerError, NewerFormat, ScriptError, StoreUnavailable, WrongState
from jobworker.redaction import redact
from jobworker.store.source import PLACE

# How Redis says that it takes no writes, or no commands, for now.
_UNAVAILABLE = re.compile(r"\b(READONLY|NOREPLICAS|MISCONF|MASTERDOWN|LOADING|BUSY|CLUSTERDOWN)\b")
_FORBIDDEN = re.compile(r"NOPERM|no permissions|user executing the script can't|ACL failure", re.IGNORECASE)


class OlderFormat(StoreUnavailable):
    """Redis holds what an earlier version wrote, and it has not been converted."""


def name_of(client: Redis) -> str:
    where = client.connection_pool.connection_kwargs
    place = f"{where['host']}:{where.get('port', 6379)}" if "host" in where else where.get("path")
    return f"Redis at {place}" if place else "Redis"


def explain(
    error: RedisError, client: Redis, prefix: str = "", locate: Callable[[str], str] | None = None
) -> JobworkerError:
    """`locate` puts files and lines into the error of a script."""
    redis = name_of(client)
    if "NEWERFORMAT" in str(error):
        stored, known = str(error).partition("NEWERFORMAT")[2].split()[:2]
        return NewerFormat(
            f"{redis} holds {prefix}* in format {stored}, and this version reads only up to "
            f"format {known}. Upgrade jobworker here."
        )
    if outdated := re.search("OUTDATED (job|workflow)", str(error)):
        return WrongState.outdated(outdated[1])
    if "OLDERFORMAT" in str(error):
        return OlderFormat(f"{redis} holds {prefix}* in the format of an earlier version.")
    if isinstance(error, OutOfMemoryError) or "OOM command not allowed" in str(error):
        return StoreUnavailable(
            f"{redis} is out of memory, and takes no new jobs. Raise its maxmemory, or lower retention "
            "in the workers' config."
        )
    if isinstance(error, AuthenticationError):
        return StoreUnavailable(f"{redis} refused the password. Check redis_url.")
    cause = redact(str(error)).rstrip(".")
    if isinstance(error, NoPermissionError) or _FORBIDDEN.search(cause):
        return StoreUnavailable(
            f"{redis} gives this user too few rights ({cause.removeprefix('SCRIPT ')}). "
            "`jobworker doctor` names the missing ones."
        )
    in_a_script = isinstance(error, ResponseError) and (cause.startswith("SCRIPT ") or PLACE.search(cause))
    if locate and in_a_script and not _UNAVAILABLE.search(cause):
        return ScriptError(
            f"a script failed in {redis}: {locate(cause.removeprefix('SCRIPT '))}. "
            "Run `jobworker doctor --store` to look for damaged data, and report this."
        )
    if isinstance(error, MasterNotFoundError):
        if "AuthenticationError" in cause:
            return StoreUnavailable("Sentinel refused the password. Check sentinel_password in redis_url.")
        # Between the name and the last Sentinel's answer stand pages of connection settings.
        cause = re.sub(r" : <.*> - ", ": ", cause)
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return StoreUnavailable(
            f"{redis} is not trusted: {cause}. Check the host and ssl_ca_certs in redis_url."
        )
    return StoreUnavailable(f"{redis} is not available: {cause}. Check that it runs, and check redis_url.")
