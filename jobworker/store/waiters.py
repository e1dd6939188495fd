"""What waits for a job to end: Celery tasks, and calls of `on_end`."""

from collections.abc import Sequence

import msgspec

from jobworker.job import Json, Record
from jobworker.store.asking import acting_as
from jobworker.store.parts import DAMAGED_OUTPUTS, decode_entries
from jobworker.store.records import decode_record
from jobworker.store.scripts import Seconds, Subject, Text, in_batches, script

_IDS_A_CALL = 250
_BYTES_A_CLAIM = 1024 * 1024


class Waiter(msgspec.Struct, frozen=True):
    task: str
    request: Text
    stage: int
    """How many stages of its completion are done."""
    ended: Text = Text()
    """The job's record as it ended. It and the texts below are empty until then."""
    spec: Text = Text()
    outputs: Text = Text()
    on_end: Text = Text()
    """The signature to send, if the waiter is a call of `on_end`."""

    @property
    def record(self) -> Record | None:
        return decode_record(self.ended) if self.ended else None

    @property
    def decoded_outputs(self) -> Json:
        values, damaged = decode_entries("outputs", [self.outputs])
        return dict(DAMAGED_OUTPUTS if damaged else values[0])

    @property
    def is_on_end(self) -> bool:
        return self.request == b"on_end"


class Waiters(Subject):
    def claim(self, lease: str, *, limit: int) -> list[Waiter]:
        return self._claim_waiters(lease, limit, _BYTES_A_CLAIM)

    def note_stage(self, lease: str, task: str, stage: int) -> bool:
        """Returns whether the lease is still good."""
        return self._commit_waiter(lease, task, stage=stage)

    def postpone(self, lease: str, task: str, wait: float, *, failed: bool = False) -> None:
        self._commit_waiter(lease, task, again_in=wait, failed=failed)

    def finish(self, lease: str, task: str) -> None:
        self._commit_waiter(lease, task, done=True)

    @script("waiters/read_job", "read")
    def job_of(self, task: str) -> str | None: ...

    def revoke(self, ids: Sequence[str]) -> None:
        """Celery's revoke does not say who sent it."""
        with acting_as("celery", action="cancel", subject="job"):
            for batch in in_batches(ids, _IDS_A_CALL):
                self._revoke(batch)

    @script("waiters/claim_waiters")
    def _claim_waiters(self, lease: str, limit: int, bytes: int) -> list[Waiter]:
        """Once the reply has `bytes`, no further waiter is claimed."""

    @script("waiters/commit_waiter")
    def _commit_waiter(
        self,
        lease: str,
        task: str,
        stage: int | None = None,
        again_in: Seconds | None = None,
        failed: bool = False,
        done: bool = False,
    ) -> bool:
        """Notes one of `stage`, `again_in` and `done`. Returns whether the lease is still good.

        `failed` says that it is to be tried again because of a failure.
        """

    @script("waiters/revoke")
    def _revoke(self, ids: Sequence[str]) -> None: ...
