"""The loop that a connection's lanes share: claim, call side by side, commit together."""

import logging
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import ClassVar, Generic, Protocol, TypeVar

from jobworker.config import Config
from jobworker.engine.connections import Connections
from jobworker.engine.crew import Crew
from jobworker.engine.health import Vitals, describe, longest_backoff
from jobworker.engine.tally import Tally
from jobworker.engine.turn import SLICE, Turn, TurnOver, current_turn
from jobworker.errors import StoreUnavailable
from jobworker.store import Store
from jobworker.store.lanes import Health
from jobworker.store.scripts import milliseconds

log = logging.getLogger(__name__)

CALLS_AT_ONCE = 256
# Calls that end within this time are committed together; a slower one holds none of them back.
_COMMIT_EVERY = 0.1
_FIRST_POLL = 1.0

OutcomeT = TypeVar("OutcomeT")
Outcome_co = TypeVar("Outcome_co", covariant=True)


class Step(Protocol[Outcome_co]):
    """One thread's piece of work. It gives outcomes to commit, and further steps."""

    def __call__(self) -> Sequence["Outcome_co | Step[Outcome_co]"]: ...


INTERRUPTIONS = (TurnOver, StoreUnavailable)
"""Raised before a call is made. They say nothing of the job or the service."""


class Lane(ABC, Generic[OutcomeT]):
    kind: ClassVar[str]

    def __init__(
        self, name: str, config: Config, store: Store, connections: Connections, threads: Executor
    ) -> None:
        self.name, self.config, self.store, self.connections = name, config, store, connections
        self.settings = config.connection(name)
        self.vitals = Vitals(config)
        self.first_poll = min(_FIRST_POLL, self.settings.poll_interval)
        self._threads = threads
        self._tally = Tally()
        # About a second's calls. More would wait for the rate limit under our lease, out of others' reach.
        self._most_steps = min(math.ceil(self.settings.rate_limit), CALLS_AT_ONCE)

    @abstractmethod
    def claim(self, turn: Turn, calls: int) -> Sequence[Step[OutcomeT]]:
        """Claim about as much work as this many calls can do."""

    @abstractmethod
    def commit(self, turn: Turn, outcomes: Sequence[OutcomeT], health: Health | None) -> None: ...

    def run(self, turn: Turn) -> None:
        crew = Crew(self._threads, self._most_steps, partial(self._take, turn))
        crew.add(self._claim(turn, self._most_steps))
        shed = False
        while crew.busy:
            results = crew.collect(timeout=_COMMIT_EVERY)
            crew.add(result for result in results if callable(result))
            self._commit(turn, [result for result in results if not callable(result)])
            # A slow call keeps the turn open anyway, so the lane's other jobs need not wait for its end.
            held_up = turn.longest_call > SLICE / 2 and turn.age < 4 * self.settings.request_timeout
            if turn.may_claim or held_up:
                crew.add(self._claim(turn, self._most_steps - crew.load))
            else:  # a bulk call may leave thousands of single ones, which later turns can share
                shed = crew.shed(SLICE) or shed
        # Claims that are left although nothing stopped the turn are damaged: do not spin on them.
        leftover_wait = 0 if turn.over or shed else self.settings.poll_interval
        counts = self._tally.take()
        turn.insist(lambda: self.store.lanes.end_turn(turn.lease, wait=leftover_wait, counts=counts))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def note_failure(self, turn: Turn, job_id: str, error: Exception) -> str:
        """Account for a failed call about a job, and say what went wrong."""
        if isinstance(error, INTERRUPTIONS):
            raise error
        if self.vitals.failed(job_id, error):
            turn.halt()
        self._tally.failed(error)
        problem = describe(error, job_id)
        log.warning("job %s: %s on %s failed: %s", job_id, self.kind, self.name, problem)
        return problem

    def backoff_ms(self, setbacks: int) -> int:
        wait = min(0.5 * 2 ** min(setbacks, 20), longest_backoff(self.config))
        return milliseconds(wait * random.uniform(0.5, 1))

    def _claim(self, turn: Turn, calls: int) -> list[Step[OutcomeT]]:
        try:
            return list(self.claim(turn, calls)) if calls > 0 and not turn.over else []
        except StoreUnavailable:
            turn.halt()
            return []

    def _commit(self, turn: Turn, outcomes: Sequence[OutcomeT]) -> None:
        health = self.vitals.take_news()
        if outcomes or health:
            turn.insist(lambda: self.commit(turn, outcomes, health))

    def _take(self, turn: Turn, step: Step[OutcomeT]) -> Sequence[OutcomeT | Step[OutcomeT]]:
        """A step that gives no outcome leaves its job claimed, and the turn's end puts it back."""
        current_turn.set(turn)
        try:
            with self._tally.counting():
                return [] if turn.over else step()
        except INTERRUPTIONS:
            turn.halt()
        except Exception:
            log.exception("a %s step on %s failed unexpectedly", self.kind, self.name)
        finally:
            turn.calls_done()
        return []
