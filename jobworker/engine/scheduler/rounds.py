"""Asks an outside scheduler, every tick, what to stop, what to start and what it wants to hear again."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice
from operator import attrgetter
from typing import Any

from jobworker.config import Config
from jobworker.engine.circuit_breaker import describe
from jobworker.engine.hangs import HangGuard
from jobworker.engine.lazy_sink import LazySink
from jobworker.engine.turn import INTERRUPTIONS, Turn
from jobworker.errors import NoAnswer, Unreachable
from jobworker.job import Record
from jobworker.operations.matcher import Matcher
from jobworker.redaction import excerpt
from jobworker.sinks.base import Scheduler, Slot
from jobworker.store import Store
from jobworker.store.schedulers import AssignOrder, StopOrder, Vacancy

log = logging.getLogger(__name__)

# A connection without a real limit cannot offer all of its slots.
_MOST_SLOTS = 10_000


class Rounds:
    def __init__(
        self, name: str, scheduler: LazySink[Scheduler[Any]], config: Config, store: Store, matcher: Matcher
    ) -> None:
        self._name, self._scheduler = name, scheduler
        self._config, self._store, self._matcher = config, store, matcher
        self._guard = HangGuard(scheduler.settings.request_timeout)
        self._connections = list(config.connections)
        self._assigns = any(scope.assigns for scope in matcher.scopes if scope.name == name)

    def run(self, turn: Turn) -> None:
        vacancies = self._store.schedulers.begin(turn.lease, self._connections if self._assigns else ())
        if vacancies is not None:
            self._round(turn, vacancies)
        turn.arms_the_next = False  # The next kick does.

    def close(self) -> None:
        """Its delivery closes the scheduler."""

    def _round(self, turn: Turn, vacancies: Sequence[Vacancy]) -> None:
        """One call that fails does not keep the others from being made, unless nobody answers."""
        answered = True
        for stage in (partial(self._assign, turn, vacancies), partial(self._stop, turn), self._call_back):
            try:
                turn.begin_call()
                self._guard.call(stage)
            except INTERRUPTIONS:
                return
            except Exception as error:
                problem, answered = describe(error), False
                turn.calls.failed(error, problem, blame="connection")
                log.warning("scheduler %s did not answer: %s", self._name, problem)
                if isinstance(error, NoAnswer | Unreachable):
                    break
        if answered:
            turn.calls.succeeded()

    def _assign(self, turn: Turn, vacancies: Sequence[Vacancy]) -> None:
        slots = {slot.name: slot for vacancy in vacancies for slot in self._free_slots(vacancy)}
        if not slots or not any(vacancy.queued for vacancy in vacancies):
            return
        answers = self._scheduler.get().assign(sorted(slots.values(), key=attrgetter("connection")))
        jobs = self._its_jobs([answer.job_id for answer in answers])
        orders = [
            AssignOrder(answer.job_id, answer.slice, slot.connection, slot.name)
            for answer in answers
            if answer.job_id in jobs and (slot := slots.get(answer.slot))
        ]
        skipped = self._store.schedulers.assign(turn.lease, orders, len(answers) - len(orders))
        self._correct("assignments", skipped, jobs.keys() - {order.id for order in orders})

    def _free_slots(self, vacancy: Vacancy) -> Iterator[Slot]:
        """Slots go to the scheduler whose scope has their connection, or whose jobs want them."""
        dimensions = self._matcher.dimensions_of(vacancy.connection)
        if self._matcher.scheduler_of_slots(vacancy.connection) == self._name or vacancy.awaited:
            names = (f"{vacancy.connection}#{number}" for number in count(1))
            free = (name for name in names if name not in vacancy.taken)
            for name in islice(free, min(vacancy.free, _MOST_SLOTS)):
                yield Slot(name, vacancy.connection, sorted(dimensions))

    def _stop(self, turn: Turn) -> None:
        answers = self._scheduler.get().cancellations()
        jobs = self._its_jobs([answer.job_id for answer in answers])
        orders = [
            StopOrder(job.id, job.attempt, "preempted")
            if answer.error is None
            else StopOrder(job.id, job.attempt, "scheduler", excerpt(answer.error, 4000))
            for answer in answers
            if (job := jobs.get(answer.job_id)) and answer.applies_in(job.slot_name)
        ]
        skipped = self._store.schedulers.stop(turn.lease, orders, len(answers) - len(orders))
        self._correct("cancellations", skipped, jobs.keys() - {order.id for order in orders})

    def _call_back(self) -> None:
        jobs = list(map(self._matcher.in_full, self._its_jobs(self._scheduler.get().callbacks()).values()))
        size = self._scheduler.settings.max_batch
        for start in range(0, len(jobs), size):
            self._scheduler.get().answer_callbacks(jobs[start : start + size])

    def _its_jobs(self, ids: Sequence[str]) -> dict[str, Record]:
        """A scheduler has no say over another's jobs, and is not told of them."""
        records = self._store.schedulers.present(ids).values()
        return {job.id: job for job in records if self._matcher.scheduler_of(job) == self._name}

    def _correct(self, what: str, skipped: int, misjudged: set[str]) -> None:
        """The scheduler hears again of the jobs whose orders were dropped here; the store sees to its own."""
        self._store.outbox.repeat(self._name, list(misjudged))
        if skipped:
            log.warning("skipped %d wrong or stale %s from scheduler %s", skipped, what, self._name)
