"""Reads what a sink needs beyond its changes, since a sink knows nothing of the store."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from jobworker.job import Record
from jobworker.settings.selection import Selection
from jobworker.store import Store


def calls_for(selection: Selection, changes: Sequence[Record], store: Store) -> Iterator[Sequence[Record]]:
    """The records of each call that it takes to hand over these changes."""
    if not (selection.archives or selection.traces):
        yield changes
        return
    jobs = [change for change in changes if not change.event]
    events = list({change.change_id: change for change in changes if change.event}.values())
    if selection.traces:
        yield [*_attempts_of(jobs, store), *jobs, *events]
        return
    latest = {job.id: job for job in sorted(jobs, key=lambda job: (job.changed_at, job.sequence))}
    for page in store.archives.whole_jobs(list(latest)):
        # A change stands for its job if that is gone, or no longer passes the sink's filters.
        yield [job if job and selection.wants(job) else latest[id] for id, job in page.items()]
    if events:
        yield events


def _attempts_of(endings: Sequence[Record], store: Store) -> Iterator[Record]:
    """Those since each job was last retried by hand. The others were told with its earlier ending."""
    for job, _, earlier in store.listing.pasts([job for job in endings if job.attempt and job.state.ended]):
        attempts = {job.attempt: job} | {attempt.attempt: attempt for attempt in earlier}
        for attempt in attempts.values():
            if attempt.reopened_at == job.reopened_at:
                yield replace(attempt, event="attempt")
