"""Celery tasks that wait for a job."""

from collections.abc import Sequence
from typing import NamedTuple

from jobworker.job import Record
from jobworker.store.jobs import decode_record
from jobworker.store.scripts import Scripts, milliseconds

_IDS_A_CALL = 250


class Waiter(NamedTuple):
    task: str
    request: bytes
    step: int
    """How many steps of its completion are done."""
    record: Record | None
    """The job as it ended, or `None` while it has not."""
    spec: bytes
    outputs: bytes


class Waiters:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    def claim(self, lease: str, *, limit: int) -> list[Waiter]:
        texts = iter(self._scripts.run("claim_waiters", lease=lease, limit=limit).texts)
        return [
            Waiter(
                task.decode(), request, int(step), decode_record(record) if record else None, spec, outputs
            )
            for task, request, step, record, spec, outputs in zip(*[texts] * 6, strict=True)
        ]

    def note_step(self, lease: str, task: str, step: int) -> bool:
        """Returns whether the lease is still good."""
        return bool(self._scripts.run("commit_waiter", lease=lease, task=task, step=step).result)

    def postpone(self, lease: str, task: str, wait: float) -> None:
        self._scripts.run("commit_waiter", lease=lease, task=task, again_in=milliseconds(wait))

    def finish(self, lease: str, task: str) -> None:
        self._scripts.run("commit_waiter", lease=lease, task=task, done=True)

    def revoke(self, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), _IDS_A_CALL):
            self._scripts.run("revoke", ids=ids[start : start + _IDS_A_CALL])
