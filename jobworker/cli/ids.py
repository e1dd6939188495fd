"""Finds jobs and workflows by their ids, or by the start of them."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from jobworker.cli.text import one_line
from jobworker.errors import InvalidOption, JobNotFound, WorkflowNotFound
from jobworker.wording import SHORTEST_ID
from jobworker.wording import short as short

if TYPE_CHECKING:
    from jobworker.client import Client, Job
    from jobworker.operations.verbs.workflow import Workflow

_MOST_CANDIDATES = 10


def get_one(client: "Client", word: str) -> "Job":
    return get_all(client, [word])[0]


def get_all(client: "Client", words: Sequence[str]) -> list["Job"]:
    """Every job first, so that a mistyped id stops the command before it has changed anything."""
    found = zip(words, _read(client, words), strict=True)
    return list(dict.fromkeys(job or _by_prefix(client, word) for word, job in found))


def whole_ids(client: "Client", after: Mapping[str, str] | None) -> dict[str, str] | None:
    """For --after, whose ids may be shortened, and which takes a workflow's key too."""
    return {name: _job_or_workflow(client, word) for name, word in (after or {}).items()} or None


def _job_or_workflow(client: "Client", word: str) -> str:
    if workflow := client.store.workflows.find(word):
        return workflow.id
    try:
        return get_one(client, word).id
    except JobNotFound as no_job:
        try:
            return get_workflow(client, word).id
        except WorkflowNotFound:
            raise no_job from None


def get_workflow(client: "Client", word: str) -> "Workflow":
    from jobworker.operations.verbs.workflow import Workflow

    workflows = client.store.workflows
    if found := workflows.read(word) or workflows.find(word):
        return Workflow(client, found)
    heads = workflows.newest_first() if len(word) >= SHORTEST_ID else iter(())
    ids = list(islice((head.id for head in heads if head.id.startswith(word)), 2))
    if len(ids) > 1:
        raise InvalidOption(f"several workflows' ids start with {word!r}. Give more of it")
    if not ids:
        raise _no_workflow(client, word)
    return client.get_workflow(ids[0])


def _no_workflow(client: "Client", word: str) -> WorkflowNotFound:
    [job] = client.store.jobs.read([word])
    if job:
        whose = job.record.workflow
        advice = f"It is a step of workflow {whose}" if whose else "Leave out `workflow`"
        return WorkflowNotFound(f"no workflow {word!r}, but a job. {advice}.")
    if newest := next((head for head in client.store.workflows.newest_first() if head.name == word), None):
        return WorkflowNotFound(
            f"{word!r} is a name, not an id or a key. The newest workflow of that name is {newest.id}; "
            f"`jobworker workflow list --name {shlex.quote(word)}` has them all."
        )
    return WorkflowNotFound.named(word)


def _read(client: "Client", ids: Sequence[str]) -> list["Job | None"]:
    from jobworker.client import Job

    return [snapshot and Job(client, snapshot) for snapshot in client.store.jobs.read(ids)]


def _by_prefix(client: "Client", prefix: str) -> "Job":
    is_enough = len(prefix) >= SHORTEST_ID
    ids = client.store.jobs.ids_starting(prefix, _MOST_CANDIDATES + 1) if is_enough else []
    jobs = [job for job in _read(client, ids) if job]
    if not jobs:
        raise _no_job(client, prefix)
    if len(jobs) == 1:
        return jobs[0]
    lines = [
        one_line(f"  {job.id}  {job.connection}  {job.outcome}  {job.name or ''}".rstrip()) for job in jobs
    ]
    lines[_MOST_CANDIDATES:] = ["  and more"] if len(jobs) > _MOST_CANDIDATES else []
    raise InvalidOption("\n".join([f"{prefix!r} starts several ids. Give more of one:", *lines]))


def _no_job(client: "Client", word: str) -> JobNotFound:
    if flow := client.store.workflows.read(word) or client.store.workflows.find(word):
        return JobNotFound(
            f"no job {word!r}, but a workflow. Use `jobworker workflow`, or the ids of its jobs: "
            f"`jobworker workflow status {short(flow.id)}` shows them."
        )
    if len(word) < SHORTEST_ID:
        return JobNotFound(f"no job {word!r}. Give at least {SHORTEST_ID} characters of its id.")
    return JobNotFound.named(word)
