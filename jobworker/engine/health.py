"""Tells one job's trouble from a service's, and decides when a lane backs off."""

import logging
import random
import threading

from jobworker.config import Config
from jobworker.errors import CredentialError, JobworkerError, Throttled, Unavailable, Unreachable
from jobworker.redaction import excerpt
from jobworker.store.lanes import Health
from jobworker.store.scripts import milliseconds

log = logging.getLogger(__name__)

_PROBLEM_CHARACTERS = 1000
# One job's calls may fail for reasons of its own. Two in a row make it the service's problem,
# and after eight it is not worth making the calls that are already claimed.
_SUSPECT, _CERTAIN = 2, 8


def describe(error: Exception, job_id: str | None = None) -> str:
    """An error as text that is fit to store. One that is not ours is a bug, so its trace is logged."""
    if isinstance(error, JobworkerError):
        return excerpt(str(error), _PROBLEM_CHARACTERS)
    if job_id:
        log.error("job %s: the backend raised an unexpected error", job_id, exc_info=error)
    else:
        log.error("a backend or a sink raised an unexpected error", exc_info=error)
    return excerpt(f"{type(error).__name__}: {error}", _PROBLEM_CHARACTERS)


def longest_backoff(config: Config) -> float:
    return 15 * config.tick


def unhealthy(error: Exception, config: Config) -> Health:
    wait = getattr(error, "retry_after", None)
    return Health(
        problem=describe(error),
        wait=wait and milliseconds(wait),
        longest=milliseconds(longest_backoff(config)),
        jitter=random.uniform(0.5, 1),
    )


class Vitals:
    """What this process has lately seen of one lane's calls."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._failing: set[str] = set()
        self._news: Health | None = None
        self._throttled = False
        self._lock = threading.Lock()

    def succeeded(self) -> None:
        with self._lock:
            self._failing.clear()
            if not self._throttled:
                self._news = Health()

    def failed(self, job_id: str, error: Exception) -> bool:
        """Note a failed call. Returns whether the lane should make no more for now."""
        if not isinstance(error, Throttled | Unavailable | CredentialError):
            return False
        throttled = isinstance(error, Throttled) or getattr(error, "retry_after", None) is not None
        with self._lock:
            if len(self._failing) < _CERTAIN:
                self._failing.add(job_id)
            certain = (
                throttled
                or isinstance(error, Unreachable | CredentialError)
                or len(self._failing) >= _CERTAIN
            )
            if throttled or (not self._throttled and (certain or len(self._failing) >= _SUSPECT)):
                self._news, self._throttled = unhealthy(error, self._config), throttled
            return certain

    def take_news(self) -> Health | None:
        with self._lock:
            news, self._news, self._throttled = self._news, None, False
            return news
