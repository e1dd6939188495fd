"""Posts each batch of changes as one message."""

import logging
import time
from collections.abc import Sequence

from pydantic import Field

from jobworker.errors import CredentialError, Refused, ServiceError, Unavailable
from jobworker.http import Reply
from jobworker.job import Json, Record, State
from jobworker.settings import Duration, UrlOrSecret
from jobworker.settings.selection import Selection
from jobworker.sinks.address import STALE_CREDENTIAL
from jobworker.sinks.base import Sink
from jobworker.sinks.hooks import HookSettings, failure_of
from jobworker.sinks.slack.messages import Messages

log = logging.getLogger(__name__)

# Slack takes one message a second from a webhook.
_SPACING = 1.0
# Most 500s pass by themselves. After this many in a row for one change, its text may be the cause.
_SERVER_ERRORS_FOR_ONE_CHANGE = 3


class SlackSettings(HookSettings):
    url: UrlOrSecret = Field(examples=[{"env": "SLACK_WEBHOOK_URL"}])
    """The incoming webhook's address. Whoever has it can post to the channel."""
    states: frozenset[State] = Field(
        default=frozenset({State.FAILED, State.TIMED_OUT}), examples=[["failed", "timed_out"]]
    )
    """Tell of a job only if it is now in one of these states."""
    late: bool = True
    """Also tell of each job that has not ended by its `warn_after`."""
    max_batch: int = Field(default=10_000, ge=1, le=10_000)
    """The most changes in one message. It lists the first few, and counts the rest."""
    digest_wait: Duration = 3.0
    """Post once nothing more has come for this long, so that a burst is one message."""

    @property
    def selection(self) -> Selection:
        return super().selection._replace(steps=not self.workflows)

    @property
    def burst_pause(self) -> float:
        return 0 if self.at_once else self.digest_wait


class SlackSink(Sink[SlackSettings]):
    Settings = SlackSettings
    bears_repeats = False

    def __init__(self, settings: SlackSettings, namespace: str) -> None:
        super().__init__(settings, namespace)
        self._next_call = 0.0
        self._suspect: str | None = None
        self._server_errors = 0

    def send(self, changes: Sequence[Record]) -> None:
        messages = Messages(self.namespace, self.web_url)
        reply = self._post(messages.digest(changes))
        if (failure := self._failure(reply)) is None:
            return
        if len(changes) > 1 or not (isinstance(failure, Refused) or self._fails_again(changes[0], reply)):
            raise failure
        if again := self._failure(self._post(messages.bare(changes[0]))):
            raise again
        log.warning("job %s: Slack took its message only without the details: %s", changes[0].id, failure)

    def verify(self) -> bool:
        """Slack checks the address first, and then refuses a message that has no text."""
        reply = self._post({})
        if reply.status in STALE_CREDENTIAL:
            raise CredentialError(str(self._failure(reply)))
        failure = self._failure(reply)
        if failure and not isinstance(failure, Refused):
            raise failure
        return True

    def _post(self, message: Json) -> Reply:
        time.sleep(max(self._next_call - time.monotonic(), 0))
        try:
            return self.http.request("POST", json=message)
        finally:
            self._next_call = time.monotonic() + _SPACING

    def _failure(self, reply: Reply) -> ServiceError | None:
        if reply.ok and not reply.text.lstrip().startswith("<"):
            return None
        if reply.ok:
            return Unavailable(f"{reply.host} answered with a web page. Check url, and any proxy")
        failure = failure_of(reply, self.http.base_url)
        if reply.status in STALE_CREDENTIAL or 300 <= reply.status < 400:
            return Unavailable(f"{failure}. Check that url is an incoming webhook to a channel that is open")
        return failure

    def _fails_again(self, change: Record, reply: Reply) -> bool:
        if reply.status != 500:
            return False
        self._server_errors = self._server_errors + 1 if self._suspect == change.change_id else 1
        self._suspect = change.change_id
        return self._server_errors >= _SERVER_ERRORS_FOR_ONE_CHANGE
