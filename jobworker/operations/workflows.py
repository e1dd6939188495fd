"""Turns a workflow's definition into the jobs that are to be stored."""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jobworker.config.templates import refuse_in_step
from jobworker.errors import InvalidOption, InvalidSpec, UnknownConnection
from jobworker.job import Json
from jobworker.spec import digest_of
from jobworker.spec.checks import BackendOf, check_templates
from jobworker.spec.for_each import FanOutOptions, read_step_options
from jobworker.spec.options import Options
from jobworker.spec.params import Params
from jobworker.spec.workflow import MAX_WORKFLOW_BYTES, Definition, Step
from jobworker.store.firings import Firing
from jobworker.store.jobs import Entry
from jobworker.store.workflows import Head, NewStep, StoredStep, WorkflowOptions
from jobworker.tracing import current_traceparent

_ID_BYTES = 10


class Plan(NamedTuple):
    head: Head
    digest: str
    """A hash of the steps' names, connections, specs and order, for a second submit with the same key."""
    steps: list[StoredStep]
    jobs: list[NewStep]
    firing: Firing | None
    options: WorkflowOptions = WorkflowOptions()


def plan_workflow(
    prepare: Callable[[str, Json, Options], Entry],
    backend_of: BackendOf,
    definition: Definition,
    params: Mapping[str, Any] | None,
    shared: Options,
    firing: Firing | None = None,
) -> Plan:
    """`shared` has the workflow's key, labels and `after`. `prepare` checks one job as a submit does."""
    values = definition.values(params)
    # Two versions of a time's workflow must not share an id, under which their pages would mix.
    own_id = firing.id_of(repr((definition, values))) if firing else secrets.token_hex(_ID_BYTES)
    head = Head(
        own_id,
        definition.name,
        shared.key,
        shared.labels or {},
        values,
        None if firing else current_traceparent(),
    )
    steps, jobs, ids, facts, size = [], [], dict[str, str](), [], 0
    for name, step in definition.steps.items():
        after = {alias: ids[other] for alias, other in step.after.items()}
        try:
            spec, options = _submission(head, name, step, after or shared.after or {}, values)
            job, specs = prepare(step.connection, spec, options)
            job.condition = step.condition_with(values)
            check_templates(backend_of, step, options, values)
        except (InvalidSpec, InvalidOption, UnknownConnection) as error:
            raise type(error)(f"step {name!r}: {error}") from None
        if isinstance(options, FanOutOptions):
            job.fans_out, job.max_active = True, options.max_active
            job.for_each = json.dumps(options.for_each)
            facts.append(repr((name, job.for_each)))
        if firing:
            job.stand_for(firing, name)
        job.workflow, job.workflow_name, job.step, ids[name] = head.id, head.name, name, job.id
        job.workflow_labels = tuple(head.labels)
        steps.append(StoredStep(name, job.id, list(step.after.values())))
        jobs.append(NewStep(step.connection, job, list(specs)))
        facts.append(repr((name, step.connection, sorted(step.after.items()), [*map(digest_of, specs)])))
        if job.condition:
            facts.append(repr((name, job.condition)))
        if (size := size + jobs[-1].size) > MAX_WORKFLOW_BYTES:
            raise InvalidSpec(f"the workflow is over {MAX_WORKFLOW_BYTES >> 20} MiB. Pass data by its path")
    definition.check_params_used()
    # Without this, a time that is fired again would run as it was stored, and not wait.
    if firing and shared.after:
        facts.append(repr(sorted(shared.after.values())))
    return Plan(head, hashlib.sha256(repr(sorted(facts)).encode()).hexdigest()[:32], steps, jobs, firing)


def _submission(
    head: Head, name: str, step: Step, after: Mapping[str, str], params: Params
) -> tuple[Json, Options]:
    spec, own = step.filled(params)
    refuse_in_step(spec, own)
    options = {"name": name, **own, "after": after}
    if not step.after:  # Its `after` is the workflow's, which must succeed.
        options.pop("when", None)
    if isinstance(labels := options.get("labels") or {}, Mapping):
        options["labels"] = {**labels, **head.labels}
    return spec, read_step_options(options)
