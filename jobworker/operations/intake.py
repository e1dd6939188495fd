"""Checks what a producer hands in, and stores it only if all of it is good."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from jobworker.backends.caller import Caller
from jobworker.errors import InvalidOption, InvalidSpec, KeyConflict
from jobworker.job import Json, Milliseconds, Record, Slice, StoredOptions
from jobworker.operations.after import check_upstream
from jobworker.operations.connections import Connections
from jobworker.operations.workflows import Plan, plan_workflow
from jobworker.spec import digest_of
from jobworker.spec.checks import check_job
from jobworker.spec.on_end import encode_on_end
from jobworker.spec.options import Options, read_options, read_remote_id
from jobworker.spec.workflow import NoSpec, WorkflowSource, read_workflow
from jobworker.store import Store
from jobworker.store.firings import Firing
from jobworker.store.jobs import Entry, NewJob, NewWaiter
from jobworker.store.scripts import milliseconds
from jobworker.store.workflows import WorkflowOptions
from jobworker.tracing import current_traceparent

_ID_BYTES = 10
OWN_ID = re.compile(f"[0-9a-f]{{{2 * _ID_BYTES}}}")
"""The id of a job, unless it has taken a Celery task's."""

# A sensor whose file never comes must end, or nobody hears of it and its schedule skips every later time.
_SENSORS_DEADLINE = 7 * 24 * 3600

# Those that are left out have another shape in a record, or another default.
_COPIED_OPTIONS = {
    field.name: (field.default, field.type in (Milliseconds, Milliseconds | None))
    for field in msgspec.structs.fields(StoredOptions)
    if field.name in Options.model_fields.keys() - {"retry_on", "retry_delay", "after", "when"}
}


class Intake:
    """`address` returns an `on_end` signature with its queue written in, as the producer's app has it.

    `is_caller` says that its jobs are to get this process's Python and variables, and not their worker's.
    """

    def __init__(
        self,
        connections: Connections,
        store: Store,
        address: Callable[[Any], Any] = lambda given: given,
        *,
        is_caller: bool = False,
    ) -> None:
        self._is_caller = is_caller
        self._connections, self._store, self._address = connections, store, address

    def submit(
        self, connection: str, spec: Json, options: Mapping[str, Any], waiter: NewWaiter | None = None
    ) -> Record:
        job, specs = self._prepare(connection, spec, read_options(options))
        if waiter:
            job.id = waiter.task
        return self._create(connection, [(job, specs)], waiter)[0]

    def submit_or_find(self, connection: str, spec: Json, options: Mapping[str, Any]) -> tuple[Record, bool]:
        """Also tells whether the job is new, or its key had it already."""
        job, specs = self._prepare(connection, spec, read_options(options))
        [record] = self._create(connection, [(job, specs)])
        return record, record.id == job.id

    def fire(self, connection: str, spec: Json, options: Mapping[str, Any], firing: Firing) -> None:
        job, specs = self._prepare(connection, spec, read_options(options))
        job.stand_for(firing)
        self._create(connection, [(job, specs)], firing=firing)

    def submit_many(self, connection: str, items: Iterable[Json], options: Mapping[str, Any]) -> list[Record]:
        self._connections.backend(connection)  # an unknown one is an error even for an empty list
        shared = read_options(options)
        if isinstance(items, Mapping | str) or not isinstance(items, Iterable):
            raise InvalidSpec("submit_many takes a list of specs. For one spec, use submit.")
        jobs, like = [], None
        for place, item in enumerate(items):
            try:
                if has_own_options(item):
                    own = read_options(item_options(item, options))
                    jobs.append(self._prepare(connection, item["spec"], own))
                else:
                    jobs.append(self._prepare(connection, item, shared, like))
                    like = like or jobs[-1][0]
            except (InvalidSpec, InvalidOption) as error:
                raise type(error)(f"item {place}: {error}") from None
        self._check_keys(connection, {place: job for place, (job, _) in enumerate(jobs) if job.key})
        return self._create(connection, jobs)

    def submit_workflow(
        self,
        definition: WorkflowSource,
        params: Mapping[str, Any] | None = None,
        key: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """Returns the id of the workflow that was stored, or that had the key."""
        return self.create_workflow(self.check_workflow(definition, params, key, labels))

    def check_workflow(
        self,
        definition: WorkflowSource,
        params: Mapping[str, Any] | None = None,
        key: str | None = None,
        labels: Mapping[str, str] | None = None,
        firing: Firing | None = None,
        after: Any = None,
    ) -> Plan:
        checked = read_workflow(definition, folder=Path())
        given = {"key": key, "labels": labels, "after": after}
        own = read_options(given | checked.filled_options(checked.values(params)))
        plan = plan_workflow(self._prepare, self._connections.backend, checked, params, own, firing)
        if own.after and not firing:
            first_steps = [new for step, new in zip(plan.steps, plan.jobs, strict=True) if not step.after]
            check_upstream(self._store, "", [(new.job, new.specs) for new in first_steps])
        warn_after, deadline = (
            None if limit is None else milliseconds(limit) for limit in (own.warn_after, own.deadline)
        )
        return plan._replace(options=WorkflowOptions(warn_after, deadline, self._on_end(own)))

    def attach(self, connection: str, remote_id: str | int, options: Mapping[str, Any]) -> Record:
        backend, checked = self._connections.backend(connection), read_options(options)
        remote_id = read_remote_id(remote_id)
        checked.check_effect()
        if checked.retries or checked.delay or checked.slices or checked.on_existing == "rerun":
            raise InvalidOption(
                "an attached run has no spec to submit, so it takes no retries, delay, slices or rerun"
            )
        if checked.after or checked.approval:
            raise InvalidOption("an attached run has started already, so it takes no after or approval")
        if checked.poke_interval:
            raise InvalidOption("an attached run has no spec to submit again, so it takes no poke_interval")
        run = f"{connection} {backend.settings.endpoint} {remote_id}"
        job = _new_job(connection, checked)
        job.on_end = self._on_end(checked)
        job.id = job.digest = hashlib.sha256(run.encode()).hexdigest()[: 2 * _ID_BYTES]
        job.endpoint, job.remote_id = backend.settings.endpoint, remote_id
        [record] = self._create(connection, [(job, [b"{}"])])
        if job.key and record.key != job.key:
            raise KeyConflict(
                f"job {record.id} follows this run already, with the key {record.key!r}. A job has one key, "
                "so use that one."
            )
        return record

    def take_over(self, job_ids: Sequence[str]) -> None:
        """Have these jobs' later attempts run as if this process had submitted them."""
        if self._is_caller:
            self._store.jobs.set_caller(job_ids, Caller.this_process().as_json())

    def _prepare(self, connection: str, spec: Json, options: Options, like: NewJob | None = None) -> Entry:
        """`like` is a job that was just prepared with the same options."""
        specs = check_job(self._connections.backend, connection, spec, options)
        if like:
            job = msgspec.structs.replace(like, id=_new_id())
        else:
            job = _new_job(connection, options)
            job.on_end = self._on_end(options)
            if self._is_caller:
                job.caller = Caller.this_process().as_json()
        job.only_asks = isinstance(spec, NoSpec)
        if options.key:
            job.digest = digest_of(specs[0] if len(specs) == 1 else b"[%b]" % b",".join(specs))
        return job, specs

    def _on_end(self, options: Options) -> str | None:
        return encode_on_end(self._address(options.on_end)) if options.on_end else None

    def _create(
        self,
        connection: str,
        jobs: Sequence[Entry],
        waiter: NewWaiter | None = None,
        firing: Firing | None = None,
    ) -> list[Record]:
        if dependents := [(job, specs) for job, specs in jobs if job.after and not firing]:
            check_upstream(self._store, connection, dependents)
        records = self._store.jobs.create(connection, jobs, waiter, firing)
        for place, ((job, _), record) in enumerate(zip(jobs, records, strict=True)):
            if job.digest != record.digest:
                raise _conflict(job, f"job {record.id}", place if len(jobs) > 1 else None)
        return records

    def create_workflow(self, plan: Plan, confined_to: Collection[str] | None = None) -> str:
        stored = self._store.workflows.create(*plan, confined_to=confined_to)
        if stored.digest != plan.digest:
            raise KeyConflict(
                f"the key {plan.head.key!r} belongs to workflow {stored.id}, which has other steps or "
                "parameters. Use a new key."
            )
        return stored.id

    def _check_keys(self, connection: str, jobs: Mapping[int, NewJob]) -> None:
        """Find conflicts before anything is stored, since a long list takes several writes."""
        owners = self._store.jobs.key_owners(connection, [job.key or "" for job in jobs.values()])
        digests: dict[str | None, str | None] = {}
        for place, job in jobs.items():
            if digests.setdefault(job.key, job.digest) != job.digest:
                raise _conflict(job, "an earlier item", place)
            owner = owners.get(job.key or "")
            if owner and owner.digest != job.digest and not (job.rerun and owner.may_rerun):
                raise _conflict(job, f"job {owner.id}", place)


def has_own_options(item: object) -> bool:
    """Whether an item wraps its spec. A manifest has a key "spec" too, but is a spec as a whole."""
    return isinstance(item, dict) and "spec" in item and "apiVersion" not in item


def item_options(item: Json, shared: Mapping[str, Any]) -> Json:
    """An item's own options replace the shared ones, but its labels are added to theirs."""
    own = {name: value for name, value in item.items() if name != "spec" and value is not None}
    if isinstance(own.get("labels"), Mapping):
        own["labels"] = {**(shared.get("labels") or {}), **own["labels"]}
    return {**shared, **own}


def _slices(connection: str, options: Options) -> list[Slice] | None:
    if not options.slices:
        return [Slice(connection, options.dimensions)] if options.dimensions else None
    return [
        Slice(
            way.connection or connection,
            tuple(sorted({*options.dimensions, *way.dimensions})),
            None if way.wait is None else milliseconds(way.wait),
        )
        for way in options.slices
    ]


def _new_id() -> str:
    return os.urandom(_ID_BYTES).hex()


def _new_job(connection: str, options: Options) -> NewJob:
    job = NewJob(
        _new_id(),
        key=options.key,
        delay=milliseconds(options.delay),
        rerun=options.on_existing == "rerun",
        slices=_slices(connection, options),
        traceparent=current_traceparent(),
    )
    for name in _COPIED_OPTIONS.keys() & options.model_fields_set:
        default, is_duration = _COPIED_OPTIONS[name]
        if (value := getattr(options, name)) != default:  # Scripts expect a default to be left out.
            setattr(job, name, milliseconds(value) if is_duration else value)
    if options.poke_interval and not options.deadline:
        job.deadline = job.delay + milliseconds(_SENSORS_DEADLINE)
    job.retry_delay = milliseconds(options.retry_delay) if options.retries else 0
    if options.retry_on != "any":
        job.retry_on = options.retry_on if isinstance(options.retry_on, list) else [options.retry_on]
    if options.labels:
        job.labels_json = msgspec.json.encode(options.labels).decode()
    if options.after:
        job.run_after(options.after, options.when)
    return job


def _conflict(job: NewJob, owner: str, place: int | None) -> KeyConflict:
    item = "" if place is None else f"item {place}: "
    remedy = (
        "Use a new key, since only a job that ended badly takes a new spec."
        if job.rerun
        else 'Use a new key, or on_existing="rerun" to replace the spec of a job that ended badly.'
    )
    return KeyConflict(f"{item}the key {job.key!r} belongs to {owner}, which has another spec. {remedy}")
