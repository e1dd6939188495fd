"""Records what the code under test submits, and compares it with what a test expects."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any

from jobworker.celery.broker.destinations import address_on_end
from jobworker.celery.broker.wake import mounted_apps
from jobworker.job import Json, Record
from jobworker.operations.connections import Connections
from jobworker.operations.intake import Intake
from jobworker.operations.workflows import Plan
from jobworker.spec.options import Options, read_options
from jobworker.store import Store
from jobworker.store.firings import Firing
from jobworker.store.jobs import Entry, NewJob, NewWaiter


@dataclass(frozen=True)
class Submitted:
    id: str
    connection: str
    spec: Json
    options: Options
    """With the defaults filled in, and durations as seconds."""


class Pattern:
    """Describes some jobs. A table matches one that has its keys, whatever else that has."""

    def __init__(self, connection: str | None, spec: Json | None, options: Mapping[str, Any]) -> None:
        checked = read_options(options)
        given = {"connection": connection, "spec": spec}
        self._wanted = {name: value for name, value in given.items() if value is not None}
        self._wanted |= {name: getattr(checked, name) for name in options}

    def differences(self, job: Submitted) -> list[str]:
        actual = {"connection": job.connection, "spec": job.spec, **dict(job.options)}
        return [
            text for name in self._wanted for text in _differences(name, self._wanted[name], actual[name])
        ]

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._wanted.items()) or "anything"


def _differences(path: str, wanted: Any, actual: Any) -> Iterator[str]:
    if isinstance(wanted, Mapping) and isinstance(actual, Mapping):
        for key, value in wanted.items():
            if key in actual:
                yield from _differences(f"{path}.{key}", value, actual[key])
            else:
                yield f"{path}.{key} is missing"
    elif wanted != actual:
        yield f"{path} is {actual!r}, not {wanted!r}"


def _address(on_end: Any) -> Any:
    """Refuses what a real client would, with the `task_routes` of the app that was mounted last."""
    return address_on_end(next(reversed(mounted_apps.values()), None), on_end)


class RecordingIntake(Intake):
    def __init__(self, connections: Connections, store: Store, lock: RLock) -> None:
        super().__init__(connections, store, _address)
        self.submitted: dict[str, Submitted] = {}
        # The key is the object's id, since `jobworker.run` and schedules replace the job's own.
        self._prepared: dict[int, tuple[NewJob, Submitted]] = {}
        self._lock = lock

    def _prepare(self, connection: str, spec: Json, options: Options, like: NewJob | None = None) -> Entry:
        job, specs = super()._prepare(connection, spec, options, like)
        self._prepared[id(job)] = job, Submitted(job.id, connection, deepcopy(spec), options)
        return job, specs

    def _create(
        self,
        connection: str,
        jobs: Sequence[Entry],
        waiter: NewWaiter | None = None,
        firing: Firing | None = None,
    ) -> list[Record]:
        with self._lock:  # The engine must not meet a job that is not yet recorded.
            records = super()._create(connection, jobs, waiter, firing)
            for (job, _), record in zip(jobs, records, strict=True):
                if (prepared := self._prepared.pop(id(job), None)) and record.id == job.id:
                    self.submitted.setdefault(job.id, replace(prepared[1], id=job.id))
            return records

    def create_workflow(self, plan: Plan, confined_to: Collection[str] | None = None) -> str:
        with self._lock:
            workflow_id = super().create_workflow(plan, confined_to)
            prepared = [replace(self._prepared.pop(id(step.job))[1], id=step.job.id) for step in plan.jobs]
            if workflow_id == plan.head.id:
                self.submitted |= {job.id: job for job in prepared}
            return workflow_id
