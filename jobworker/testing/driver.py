"""Calls a backend in the order that the engine would, against its simulator."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from jobworker.backends.base import Backend, Run, Status, Submission
from jobworker.simulators.server import Request, Response
from jobworker.simulators.service import FOREVER, Plan, ServiceSimulator

_PATIENCE = 20
_MOST_LOG_PAGES = 1000
_ENDLESS = Plan(duration=FOREVER)


class Driver:
    def __init__(self, backend_class: type[Backend[Any]], simulator: ServiceSimulator) -> None:
        self.simulator = simulator
        self.gated_calls = 0
        self.settings = backend_class.Settings.model_validate(simulator.settings())
        self._backend_class = backend_class
        self.backend = backend_class(self.settings, self._gate)

    def has(self, method: str) -> bool:
        return self.backend.offers(method)

    @property
    def can_recover(self) -> bool:
        """Whether the run of a create call whose reply was lost can be found."""
        return self.backend.idempotent or self.has("find")

    @contextmanager
    def refusing(self, refusal: Response, *, on: str | None = None) -> Iterator[None]:
        """Meanwhile, calls of this kind, or else all calls but for a token, get `refusal` and do nothing."""
        authenticate = self.simulator.authenticate

        def refuse(request: Request) -> Response | None:
            aimed_at = request.kind == on if on else request.kind != "token"
            return refusal if aimed_at else authenticate(request)

        with patch.object(self.simulator, "authenticate", refuse):
            yield

    def change_worker(self) -> None:
        """Go on with a backend that remembers nothing."""
        self.backend.close()
        self.backend = self._backend_class(self.settings, self._gate)

    def prepare(self, plan: Plan = _ENDLESS, *, job_id: str | None = None, attempt: int = 1) -> Submission:
        """An attempt that is ready for its create call. All have one name and spec, as a nightly job's do."""
        self.simulator.plan = plan
        submission = Submission(job_id or str(uuid.uuid4()), attempt, self.simulator.spec("nightly"))
        found = None if self.backend.idempotent else self.backend.find(submission)
        assert not (found and found.runs), f"find gave another attempt's runs: {found}"
        return replace(submission, memo=_as_stored(found.memo)) if found else submission

    def create(self, submission: Submission) -> Run:
        run = self.backend.submit(submission)
        return replace(run, handle=_as_stored(run.handle))

    def launch(self, plan: Plan = _ENDLESS) -> Run:
        run = self.create(self.prepare(plan))
        self.start(run)
        return run

    def start(self, run: Run) -> None:
        if self.backend.poll(run).needs_start:
            self.backend.start(run)

    def recover(self, submission: Submission) -> list[str]:
        """The ids of an attempt's runs, as another worker learns them after an unknown outcome."""
        self.change_worker()
        if self.backend.idempotent:
            return [self.create(submission).id]
        found = self.backend.find(submission)
        assert found is not None, "the backend has a find method, but it could not say"
        return [run.id for run in found.runs]

    def until(self, run: Run, reached: Callable[[Status], object]) -> Status:
        deadline = time.monotonic() + _PATIENCE
        while not reached(status := self.backend.poll(run)):
            assert time.monotonic() < deadline, f"after {_PATIENCE} s the run is still {status}"
            time.sleep(0.01)
        return status

    def ending(self, run: Run) -> Status:
        return self.until(run, lambda status: status.state and status.state.ended)

    def read_log(self, run: Run, cursor: Any = None) -> tuple[list[str], Any]:
        """The lines up to the first empty page, and the cursor after them."""
        lines: list[str] = []
        for _ in range(_MOST_LOG_PAGES):
            page = self.backend.logs(run, cursor)
            lines, cursor = [*lines, *page.lines], page.cursor
            if not page.lines:
                return lines, cursor
        raise AssertionError("logs never gave an empty page: its cursor does not move on")

    def _gate(self) -> None:
        self.gated_calls += 1


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value))
