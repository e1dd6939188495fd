"""Where each span stands in its trace. Ids are derived, so a repeat or another process gives the same."""

import hashlib
from typing import NamedTuple

from jobworker.job import Record


class SpanPlace(NamedTuple):
    trace_id: str
    span_id: str
    parent_id: str = ""
    flags: str = "01"

    @property
    def sampled(self) -> bool:
        return bool(int(self.flags, 16) & 1)

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.flags}"

    def child(self, name: str) -> "SpanPlace":
        return self._replace(span_id=_derived(name)[:16], parent_id=self.span_id)


def place_of(record: Record) -> SpanPlace:
    """Of a job or a workflow. Each retry by hand has a further span, since the first has ended."""
    if record.traceparent:
        _, trace_id, span_id, flags = record.traceparent.split("-")
        place = SpanPlace(trace_id, span_id, flags=flags)
    else:
        place = SpanPlace(_derived(f"trace {record.workflow or record.id}")[:32], "")
    for above in filter(None, (record.workflow, record.item_of)):
        place = place.child(above)
    return place.child(f"{record.id} {record.reopened_at}" if record.reopened_at else record.id)


def place_of_attempt(job: Record) -> SpanPlace:
    return place_of(job).child(f"{job.id} attempt {job.attempt}")


def _derived(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()
