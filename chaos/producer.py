"""Submits and cancels the scenario's jobs on time, as an application would."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from kombu.exceptions import OperationalError
from redis import RedisError

from chaos.scenario import Order
from chaos.world import World
from jobworker import Client
from jobworker.errors import JobNotFound, StoreUnavailable
from jobworker.job import Json


class Subject(Protocol):
    """The system on trial."""

    def submit(self, order: Order, spec: Json) -> str: ...

    def cancel(self, job_id: str) -> None: ...

    def close(self) -> None: ...


class Jobworker:
    def __init__(self, config: dict[str, Any]) -> None:
        self._client = Client(config)
        self._ids: dict[str, str] = {}

    def submit(self, order: Order, spec: Json) -> str:
        after: dict[str, Any] = {"after": [self._ids[name] for name in order.after], "when": order.when}
        self._ids[order.name] = self._client.submit(
            order.service,
            spec,
            key=order.name,
            retries=int(order.fate == "fails_once"),
            retry_delay=0,
            delay=order.delay,
            deadline=order.deadline,
            run_timeout=order.duration + 0.01 if order.fate == "overruns" else None,
            labels=order.labels,
            **(after if order.after else {}),
        ).id
        return self._ids[order.name]

    def cancel(self, job_id: str) -> None:
        with suppress(JobNotFound):  # it may have ended and passed its retention
            self._client.get(job_id).cancel()

    def close(self) -> None:
        self._client.close()


class Producer:
    def __init__(self, world: World, subject: Subject, patience: float) -> None:
        """It gives up altogether when one call has failed for `patience` seconds."""
        self.accepted: dict[str, Order] = {}
        """By the id that `submit` returned."""
        self.accepted_at: dict[str, float] = {}
        self.failed_calls = 0
        self.held = threading.RLock()
        """Whoever takes this holds the producer between two calls."""
        self._world, self._subject, self._patience = world, subject, patience
        self._ids: dict[Order, str] = {}
        self._done: list[Callable[[], None]] = []
        self.stopping = threading.Event()

    def run(self, orders: list[Order], start: float) -> None:
        actions = [(order.at, partial(self._submit, order)) for order in orders]
        cancelled = (order for order in orders if order.fate == "is_cancelled")
        actions += [(order.at + order.cancel_after, partial(self._cancel, order)) for order in cancelled]
        for order in orders:
            self._world.expect(order)
        for at, action in sorted(actions, key=lambda action: action[0]):
            self.stopping.wait(start + at - time.monotonic())
            self.insist(action)

    def start_over(self, forgotten: Mapping[str, Order]) -> None:
        """After a restore, make every call again. A key that Redis still has must give the same job."""
        with self.held:
            for job_id, order in forgotten.items():
                del self.accepted[job_id]
                self._world.expect(order)
            done, self._done = self._done, []
            for action in done:
                self.insist(action)

    def stop(self) -> None:
        self.stopping.set()

    def _submit(self, order: Order) -> None:
        job_id = self._subject.submit(order, self._world.spec(order))
        self.accepted[job_id], self._ids[order] = order, job_id
        self.accepted_at.setdefault(job_id, time.monotonic())

    def _cancel(self, order: Order) -> None:
        self._subject.cancel(self._ids[order])

    def insist(self, action: Callable[[], None]) -> None:
        deadline = time.monotonic() + self._patience
        while not self.stopping.is_set():
            try:
                with self.held:
                    action()
                    self._done.append(action)
                return
            except (StoreUnavailable, RedisError, OperationalError):
                self.failed_calls += 1
                if time.monotonic() > deadline:
                    self.stop()
                time.sleep(0.2)
