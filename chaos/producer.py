"""Submits and cancels the scenario's jobs on time, as an application would."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from kombu.exceptions import OperationalError
from redis import RedisError

from chaos.scenario import Order
from chaos.world import World
from jobworker import Client
from jobworker.errors import StoreUnavailable
from jobworker.job import Json


class Subject(Protocol):
    """The system on trial."""

    def submit(self, order: Order, spec: Json) -> str: ...

    def cancel(self, job_id: str) -> None: ...

    def close(self) -> None: ...


class Jobworker:
    def __init__(self, config: dict[str, Any]) -> None:
        self._client = Client(config)

    def submit(self, order: Order, spec: Json) -> str:
        return self._client.submit(
            order.service,
            spec,
            key=order.name,
            retries=int(order.fate == "fails_once"),
            retry_delay=0,
            run_timeout=order.duration + 0.01 if order.fate == "overruns" else None,
        ).id

    def cancel(self, job_id: str) -> None:
        self._client.get(job_id).cancel()

    def close(self) -> None:
        self._client.close()


class Producer:
    def __init__(self, world: World, subject: Subject) -> None:
        self.accepted: dict[str, Order] = {}
        """By the id that `submit` returned."""
        self.held = threading.Lock()
        """Whoever takes this holds the producer between two calls."""
        self._world, self._subject = world, subject
        self._ids: dict[Order, str] = {}
        self._stopping = threading.Event()

    def run(self, orders: list[Order], start: float) -> None:
        steps = [(order.at, partial(self._submit, order)) for order in orders]
        cancelled = (order for order in orders if order.fate == "is_cancelled")
        # Cubed, so that many cancels come while the run is being submitted.
        steps += [(o.at + o.duration**3 / 25, partial(self._cancel, o)) for o in cancelled]
        for order in orders:
            self._world.expect(order)
        for at, step in sorted(steps, key=lambda step: step[0]):
            self._stopping.wait(start + at - time.monotonic())
            self._insist(step)

    def stop(self) -> None:
        self._stopping.set()

    def _submit(self, order: Order) -> None:
        job_id = self._subject.submit(order, self._world.services[order.service].spec(order.name))
        self.accepted[job_id], self._ids[order] = order, job_id

    def _cancel(self, order: Order) -> None:
        self._subject.cancel(self._ids[order])

    def _insist(self, step: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                with self.held:
                    step()
                return
            except (StoreUnavailable, RedisError, OperationalError):
                time.sleep(0.2)
