"""The check on the jobs and workflows that a new job is to run after."""

import json
from collections.abc import Collection, Sequence

from jobworker.errors import InvalidOption, InvalidSpec, JobNotFound
from jobworker.spec.references import may_refer, references_in
from jobworker.store import Store
from jobworker.store.jobs import Entry


def check_upstream(store: Store, connection: str, entries: Sequence[Entry]) -> None:
    """Refuse an `after` that names nothing, or by which a job would wait for itself."""
    jobs = [job for job, _ in entries]
    ids = list(dict.fromkeys(job_id for job in jobs for job_id in job.upstream_ids))
    found = dict(zip(ids, store.jobs.read(ids), strict=True))
    for each, upstream in found.items():
        if upstream and (step := upstream.record.item_of):  # Its step may drop it, and make another.
            raise InvalidOption(f"after: job {each} is an item. Wait for its step, job {step}")
    workflow_ids = [each for each, job in found.items() if not job]
    for each in workflow_ids:
        if not store.workflows.read(each):
            raise JobNotFound(f"after: {JobNotFound.named(each)}")
    for entry in entries if workflow_ids else ():
        _refuse_references(entry, workflow_ids)
    # A new job has nothing behind it, so only a rerun can close a cycle.
    reruns = {job.key: job for job in jobs if job.key and job.rerun and job.after}
    owners = store.jobs.key_owners(connection, list(reruns))
    planned = {owner.id: reruns[key] for key, owner in owners.items() if owner.may_rerun}
    for job_id, job in planned.items():
        seen, ahead = set[str](), set(job.upstream_ids)
        while ahead:
            if job_id in ahead:
                raise InvalidOption(
                    f"after: job {job_id}, which has the key {job.key!r}, would wait for itself"
                )
            seen.add(other := ahead.pop())
            ahead |= set(planned[other].upstream_ids if other in planned else _upstream(store, other)) - seen


def _upstream(store: Store, upstream_id: str) -> Collection[str]:
    if workflow := store.workflows.read(upstream_id):
        return [step.record.id for step in workflow.jobs.values()]
    return store.dependencies.after(upstream_id).values()


def _refuse_references(entry: Entry, workflow_ids: Collection[str]) -> None:
    job, specs = entry
    after = json.loads(job.after_names or "{}")
    for spec in filter(may_refer, specs):
        for reference in references_in(json.loads(spec), after):
            if after[reference.name] in workflow_ids:
                raise InvalidSpec(
                    f"{reference} has no value, since it names a workflow. Add that step's job to `after`"
                )
