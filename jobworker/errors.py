"""Every error that jobworker raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

from jobworker.redaction import redact

if TYPE_CHECKING:
    from jobworker.job import Record


class JobworkerError(Exception):
    """The root of the family. Its message never holds a secret."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class UsageError(JobworkerError, ValueError):
    """The caller asked for something that cannot be done. Nothing was changed."""


class ConfigError(UsageError):
    """The configuration is missing or wrong."""


class UnknownConnection(UsageError):
    """The configuration has no connection of that name."""


class InvalidSpec(UsageError):
    """A spec is not plain JSON, is too large, or lacks what its service needs."""


class InvalidOption(UsageError):
    """An option or a filter has a wrong name or value."""


class KeyConflict(UsageError):
    """The key belongs to a job with another spec."""


class JobNotFound(UsageError, LookupError):
    """No such job is stored."""

    @classmethod
    def named(cls, job_id: str) -> Self:
        return cls(
            f"no job {job_id!r}. Check the id and the namespace. "
            "A job is deleted once it ended longer ago than `retention`."
        )


class WorkflowNotFound(JobNotFound):
    """No such workflow is stored."""

    @classmethod
    def named(cls, job_id: str) -> Self:
        return cls(
            f"no workflow {job_id!r}. Check the id and the namespace. "
            "A workflow is deleted once all its jobs ended longer ago than `retention`."
        )


class WrongState(UsageError):
    """The job's state does not allow this."""

    @classmethod
    def outdated(cls, subject: str) -> "WrongState":
        return cls(f"the {subject} has changed since you saw it, so nothing was done. Look again.")


class StoreUnavailable(JobworkerError):
    """Redis cannot be reached, or takes no writes."""


class ScriptError(JobworkerError):
    """One of our Lua scripts failed, on damaged data or by a bug. The message has its file and line."""


class NewerFormat(JobworkerError):
    """Redis holds data that a later version wrote."""


class WaitTimeout(JobworkerError, TimeoutError):
    """The wait ran out. The job goes on."""


class JobFailed(JobworkerError):
    """The job ended, but not in `succeeded`. `job` is that job, where it is at hand."""

    def __init__(self, message: str, job: Any = None) -> None:
        super().__init__(message)
        self.job = job

    @classmethod
    def of(cls, record: "Record", job: Any = None) -> Self:
        return cls(f"job {record.id} ended as {record.outcome}: {record.error}", job)


class OutputsUnavailable(JobFailed):
    """The job succeeded, but one of its outputs is too large, holds a secret, or could not be read."""


class ServiceError(JobworkerError):
    """A call to a service or a sink failed. The subclass tells the engine what to do about it."""


class Refused(ServiceError):
    """The service understood this one request and said no. Repeating it will not help."""


class BadRequest(Refused):
    """The service found fault with the request's content, so no copy of that request can have made a run."""


class Denied(Refused):
    """This job's own credential or permission was refused, so the request was never considered."""


class RunMissing(Refused):
    """The service knows no such run."""


class TooLarge(Refused):
    """The request was too large. A smaller one may pass."""


class Throttled(ServiceError):
    """The service did nothing, and asks for fewer calls of this kind."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(ServiceError):
    """No usable answer came: a reset, a 5xx, garbage. The request may or may not have taken effect."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class NoAnswer(Unavailable):
    """The call's deadline passed."""


class Unreachable(Unavailable):
    """The request was never sent."""


class CredentialError(ServiceError):
    """The connection's credential is missing or was refused. The request had no effect."""


class Blocked(CredentialError):
    """The service turns this connection away, by a network rule or a setting. The request had no effect."""


_MOST_KNOWN = 50


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the right one."""
    names = sorted(known)
    in_another_case = [name for name in names if name.lower() == word.lower()]
    if nearest := in_another_case or get_close_matches(word, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    if len(names) > _MOST_KNOWN:
        return f"Known: {', '.join(names[:_MOST_KNOWN])}, and {len(names) - _MOST_KNOWN:,} more."
    return f"Known: {', '.join(names)}." if names else "There are none."
