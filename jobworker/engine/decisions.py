"""Decides whether a job runs, asks or is skipped, once the jobs that it runs after have ended."""

from collections.abc import Iterable

from jobworker.engine.circuit_breaker import describe
from jobworker.engine.inputs import Inputs
from jobworker.errors import InvalidSpec, JobNotFound, ScriptError
from jobworker.job import FAILURES, Record
from jobworker.redaction import excerpt
from jobworker.spec.expressions import parse
from jobworker.spec.options import MAX_QUESTION
from jobworker.spec.params import as_text
from jobworker.spec.references import Reference, fill_after, references_in, references_of
from jobworker.store import Store
from jobworker.store.dependencies import Decision
from jobworker.store.jobs import SeenJob

_JOBS_A_CHUNK = 20


def decide_some(store: Store) -> bool:
    """One chunk. Returns whether there may be more to do."""
    ids = store.dependencies.undecided(_JOBS_A_CHUNK)
    for job_id, found in zip(ids, store.jobs.read(ids), strict=True):
        job = found.record if found else None
        store.dependencies.decide(job_id, _decide(store, job) if job and job.deciding else None)
    return bool(ids)


def _decide(store: Store, job: Record) -> Decision:
    decision, problem = Decision(job.sequence, job.generation), "its condition cannot be checked"

    def inputs_for(references: Iterable[Reference]) -> Inputs:
        inputs = Inputs(store, ids, references)
        decision.seen += [SeenJob(record.id, record.sequence) for record in inputs.seen]
        return inputs

    try:
        ids, condition = store.dependencies.after(job.id), parse(job.condition) if job.condition else None
        if job.when == "failed" and not _has_failure(store, ids.values()):
            decision.skip = "no job that it runs after has failed"
        elif condition and not condition.holds(inputs_for(references_of(condition, ids)).read):
            decision.skip = f"its `if` is false: {condition.text[:200]}"
        elif job.approval:
            problem = "its question cannot be asked"
            value_of = inputs_for(references_in(job.approval, ids)).value_of
            question = fill_after(job.approval, ids, lambda each: as_text(value_of(each)), lambda *_: None)
            decision.question = excerpt(question, MAX_QUESTION)
    except (InvalidSpec, JobNotFound, ScriptError) as error:  # One job's damage must not hold up the lane.
        decision.error = f"{problem}: {describe(error)}"
    return decision


def _has_failure(store: Store, job_ids: Iterable[str]) -> bool:
    """A job that never ran because of a failure further up counts too, or nobody would hear of that."""
    ahead, seen = set(job_ids), set[str]()
    while ahead:
        seen |= ahead
        ids, ahead = list(ahead), set()
        for job_id, found in zip(ids, store.jobs.read(ids), strict=True):
            if found and found.record.state in FAILURES:
                return True
            if found and found.record.error_kind == "upstream":
                ahead.update(store.dependencies.after(job_id).values())
            elif not found and (time := store.firings.named(job_id)):
                if time.outcome in ("failed", "unknown"):
                    return True
                ahead.update(filter(None, [time.id]))
            elif not found and (workflow := store.workflows.read(job_id)):
                ahead.update(step.record.id for step in workflow.jobs.values())
        ahead -= seen
    return False
