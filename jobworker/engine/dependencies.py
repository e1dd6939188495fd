"""What a worker does for jobs that run after others."""

import json
from collections.abc import Callable
from typing import Any

from jobworker.backends.base import Backend
from jobworker.engine.inputs import Inputs, filled_spec
from jobworker.engine.turn import Turn
from jobworker.errors import InvalidSpec
from jobworker.job import Record
from jobworker.spec.references import ITEM, may_refer, references_in
from jobworker.store import Store


class StoreLane:
    """A lane whose work is all in the store. `chunk` returns whether there may be more."""

    def __init__(self, chunk: Callable[[], bool]) -> None:
        self._chunk = chunk

    def run(self, turn: Turn) -> None:
        while self._chunk() and turn.may_claim:
            pass

    def close(self) -> None:
        """It holds nothing."""


def spec_to_send(store: Store, lease: str, job: Record, backend: Backend[Any]) -> bytes | None:
    """The spec with `${after...}` filled in, the same for every call of the attempt.

    `None` if the job is not to start after all. `InvalidSpec` if a value is missing or does not fit.
    """
    clearance = store.dependencies.clear_to_start(lease, job)
    if clearance is None or clearance.filled or not (job.item_of or may_refer(clearance.spec)):
        return clearance.spec if clearance else None
    template, ids = json.loads(clearance.spec), store.dependencies.after(job.id)
    if job.item_of:
        ids = {**ids, ITEM: job.id}
    inputs = Inputs(store, ids, references_in(template, ids))
    try:
        filled = filled_spec(template, inputs, backend)
    except InvalidSpec:
        # A value may be missing only because its job has just been queued again.
        if store.dependencies.clear_to_start(lease, job, inputs.seen):
            raise
        return None
    clearance = store.dependencies.clear_to_start(lease, job, inputs.seen, filled)
    return clearance.spec if clearance else None
