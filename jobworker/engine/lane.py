"""The loop that a connection's lanes share: claim, call side by side, commit together."""

import logging
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Generic, TypeVar

from jobworker.config import Config
from jobworker.engine.circuit_breaker import describe
from jobworker.engine.executor import Executor
from jobworker.engine.hangs import as_exception, hang_limit, hung
from jobworker.engine.turn import INTERRUPTIONS, TURN_LENGTH, Turn, TurnOver
from jobworker.errors import StoreUnavailable
from jobworker.http import Exchange, Http
from jobworker.http.carrier import CALLS_AT_ONCE, carry
from jobworker.operations.connections import Connections
from jobworker.operations.rate_limiter import call_check
from jobworker.store import Store
from jobworker.store.calls import CallReport, Denial

log = logging.getLogger(__name__)

# Calls that end within this time are committed together; a slower one delays none of them.
_COMMIT_EVERY = 0.1
_FIRST_POLL = 1.0

OutcomeT = TypeVar("OutcomeT")


@dataclass(slots=True, eq=False)
class Call(Generic[OutcomeT]):
    """A piece of work. Both functions give outcomes to commit, and further calls."""

    item: str
    """The job or the cancel request that it is about."""
    run: Callable[[], "Sequence[OutcomeT | Call[OutcomeT]] | Exchange[Sequence[OutcomeT | Call[OutcomeT]]]"]
    fail: Callable[[Exception], Sequence["OutcomeT | Call[OutcomeT]"]]
    """Stands in for `run` if that raises an error or never returns."""
    group: Http | None = None
    """If `run` gives an exchange, what carries it. Such calls share a thread, and any other has its own."""


class Lane(ABC, Generic[OutcomeT]):
    kind: ClassVar[str]

    def __init__(self, name: str, config: Config, store: Store, connections: Connections) -> None:
        self.name, self.config, self.store, self.connections = name, config, store, connections
        self.settings = config.connection(name)
        self.first_poll = min(_FIRST_POLL, self.settings.poll_interval)
        self._hanging: dict[str, threading.Thread] = {}
        """The threads that were left behind, by their call's item."""
        # About a second's calls. More would wait for the rate limit under our lease, out of others' reach.
        self._most_calls = min(math.ceil(min(config.rate_limits_of(name).values())), CALLS_AT_ONCE)

    @abstractmethod
    def claim(self, turn: Turn, calls: int) -> Sequence[Call[OutcomeT]]:
        """Claim about as much work as this many calls can do."""

    @abstractmethod
    def commit(self, turn: Turn, outcomes: Sequence[OutcomeT], calls: CallReport | None) -> None: ...

    def run(self, turn: Turn) -> None:
        shed = False
        name, take = f"{self.kind}-{self.name}", partial(self._take, turn)
        with Executor(name, self._most_calls, take) as executor:
            executor.add(self._claim(turn, self._most_calls))
            while executor.busy:
                results = executor.collect(timeout=_COMMIT_EVERY)
                for thread in turn.give_up_on_calls(older_than=hang_limit(self.settings.request_timeout)):
                    for call in (calls := executor.give_up_on(thread)):
                        if len(calls) == 1:  # Else any may be at fault, and each is made alone next time.
                            self._hanging[call.item] = thread
                        results += call.fail(hung(self.settings.request_timeout))
                executor.add(result for result in results if isinstance(result, Call))
                self._commit(turn, [result for result in results if not isinstance(result, Call)])
                if turn.may_claim or self._has_a_slow_call(turn):
                    executor.add(self._claim(turn, self._most_calls - executor.load))
                else:  # A bulk call may leave thousands of single ones, which later turns can share.
                    shed = executor.shed(TURN_LENGTH) or shed
        # Claims that are left although nothing stopped the turn are damaged: do not spin on them.
        turn.leftover_wait = 0 if turn.over or shed else self.settings.poll_interval

    def close(self) -> None:
        """Its threads end with each turn."""

    def note_failure(
        self, turn: Turn, job_id: str, error: Exception, *, item: str | None, denial: Denial | None = None
    ) -> str:
        """Account for a failed call about a job, and say what went wrong. `item` is what backs off."""
        if isinstance(error, INTERRUPTIONS):
            raise error
        if turn.given_up:
            raise TurnOver("the turn has given up on this call")
        problem = describe(error, job_id)
        if turn.calls.failed(error, problem, item, denial=denial):
            turn.halt()
        turn.counter.failed(error)
        log.warning("job %s: %s on %s failed: %s", job_id, self.kind, self.name, problem)
        return problem

    def _has_a_slow_call(self, turn: Turn) -> bool:
        """A slow call keeps the turn open anyway, so the lane's other jobs need not wait for its end.

        Slow calls that overlap could keep it open for ever, so that stops after a while, unless one hangs.
        """
        timeout, longest = self.settings.request_timeout, turn.longest_call
        return longest > timeout or (longest > TURN_LENGTH / 2 and turn.age < 4 * timeout)

    def _claim(self, turn: Turn, calls: int) -> list[Call[OutcomeT]]:
        try:
            return list(self.claim(turn, calls)) if calls > 0 and not turn.over else []
        except StoreUnavailable:
            turn.halt()
        except Exception as error:  # Polls need the backend to claim, and a plugin's constructor may fail.
            turn.calls.failed(error, problem := describe(error), blame="connection")
            log.warning("the %s lane of %s could not claim: %s", self.kind, self.name, problem)
            turn.halt()
        return []

    def _commit(self, turn: Turn, outcomes: Sequence[OutcomeT]) -> None:
        calls = turn.calls.take_report()
        if outcomes or calls:
            turn.insist(lambda: self.commit(turn, outcomes, calls))

    def _take(
        self, turn: Turn, calls: Sequence[Call[OutcomeT]]
    ) -> Iterator[tuple[Call[OutcomeT], Sequence[OutcomeT | Call[OutcomeT]]]]:
        call_check.set(turn.begin_call)
        exchanges, http = (self._make(turn, call) for call in calls), calls[0].group
        try:
            with turn.counter.counting():
                yield from http.request_many(exchanges) if http else carry(exchanges)  # type: ignore[arg-type]
        except Exception:
            log.exception("the %s calls on %s failed unexpectedly", self.kind, self.name)
            turn.halt()
        finally:
            turn.calls_done()

    def _make(
        self, turn: Turn, call: Call[OutcomeT]
    ) -> Exchange[tuple[Call[OutcomeT], Sequence[OutcomeT | Call[OutcomeT]]]]:
        """A call that gives no outcome leaves its job claimed, and the turn's end puts it back."""
        try:
            turn.begin_call()
            try:
                self._refuse_if_hanging(call)
                results = call.run()
                return call, (yield from results) if isinstance(results, Generator) else results
            except INTERRUPTIONS:
                raise
            except BaseException as error:
                if call.group and isinstance(error, GeneratorExit):
                    raise
                return call, call.fail(as_exception(error))
        except INTERRUPTIONS:
            if not turn.given_up:
                turn.halt()
        except Exception:
            log.exception("a %s call on %s failed unexpectedly", self.kind, self.name)
        return call, []

    def _refuse_if_hanging(self, call: Call[OutcomeT]) -> None:
        """Else each try would leave one more thread behind."""
        if thread := self._hanging.get(call.item):
            if thread.is_alive():
                raise hung(self.settings.request_timeout)
            self._hanging.pop(call.item, None)
