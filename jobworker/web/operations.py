"""The pages and the API reach the client only through this, which applies the caller's permissions."""

import logging
import re
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from jobworker.client.async_client import AsyncClient
from jobworker.client.async_job import AsyncJob
from jobworker.client.async_workflow import AsyncWorkflow
from jobworker.client.client import Client
from jobworker.client.diagnosis import Diagnosis, unserved
from jobworker.client.report import Report
from jobworker.client.threads import Threads
from jobworker.config.schedule import LABEL
from jobworker.config.schedule_source import read_schedule
from jobworker.errors import JobNotFound, KeyConflict, UsageError, WorkflowNotFound, suggest
from jobworker.job import Action, Json, State, Stray
from jobworker.operations.backfill import BackfillReport
from jobworker.operations.intake import OWN_ID
from jobworker.operations.recent_times import TimeReport
from jobworker.operations.tables import Tables
from jobworker.operations.timetable import ScheduleReport
from jobworker.operations.verbs import VERBS, Verb
from jobworker.operations.verbs.job import Attempt, stop_problems
from jobworker.spec.options import Options, read_options
from jobworker.spec.references import ITEM, references_in
from jobworker.store.outbox import DeadLetter
from jobworker.store.stats import Stats
from jobworker.web.access import Caller
from jobworker.web.permissions import Permissions
from jobworker.web.problems import Problem
from jobworker.wording import SHORTEST_ID

log = logging.getLogger(__name__)

_checks = Threads("checks")

_MOST_CANDIDATES, _NEWEST_WORKFLOWS, _NEWEST_OF_A_SCHEDULE = 10, 10_000, 1000
_ID = re.compile(rf"\b{OWN_ID.pattern}\b")

_Noted = TypeVar("_Noted", ScheduleReport, TimeReport, BackfillReport)


class Operations:
    """What belongs to another connection does not exist for the caller, so asking for it is a 404."""

    def __init__(self, client: AsyncClient, caller: Caller) -> None:
        self._client, self.caller, self.config = client, caller, client.config
        self._permissions = Permissions(caller, client.config, client.connections)

    @property
    def connections(self) -> list[str]:
        return [name for name in self.config.connections if self.caller.may_use([name])]

    async def do(self, verb: Verb, name: str, arguments: Json) -> tuple[Any, list[AsyncJob]]:
        """Apply a verb to its subject of this id or name. Also gives the jobs that run again with a job."""
        self._require(verb)
        others = []
        if verb.addressed == "job":
            job = await self.job(name)
            if verb.starts_runs:
                others = await self._check_running_job(verb, job, arguments)
            result = await getattr(job, verb.name)(**arguments)
        elif verb.addressed == "workflow":
            workflow = await self.workflow(name)
            if verb.starts_runs:
                await self._check_running_steps(workflow.jobs.values())
            result = await getattr(workflow, verb.name)(**arguments)
        else:
            await self._check_name(verb.addressed, name)
            if verb.starts_runs and any(arguments.values()):  # With none, a schedule is fired for now.
                await self._check_past_times(name, arguments)
            if verb.method is Client.reset_schedule:  # The config's table then fires.
                self._permissions.check_overriding(name, await self._client.timetable())
            try:
                result = await getattr(self._client, verb.name)(name, **arguments)
            except UsageError as error:
                error.args = (await self._without_hidden_ids(str(error)),)
                raise
            self._permissions.check_shown(result)
            if isinstance(result, BackfillReport):
                result = await self._with_own_note(result)
            if verb.method is Client.backfill:
                hidden = await self._hidden_among(each.id for each in result)
                result = [
                    each._replace(id=None, state=None) if each.id in hidden else each for each in result
                ]
        if not arguments.get("dry_run"):
            self._log(verb, name)
        return result, others

    async def job(self, job_id: str) -> AsyncJob:
        job = await self._client.get(job_id)
        if not self._permissions.sees_job(job):
            raise JobNotFound.named(job_id)
        return job

    async def jobs_starting(self, prefix: str) -> list[AsyncJob]:
        """Lists show only the start of an id."""
        if len(prefix) < SHORTEST_ID:
            return []
        ids = await _checks.run(self._client.store.jobs.ids_starting, prefix, _MOST_CANDIDATES)
        return await self.jobs_among(ids)

    async def jobs_among(self, ids: Sequence[str]) -> list[AsyncJob]:
        """Without those that are gone, or hidden from the caller."""
        return list(filter(self._permissions.sees_job, await self._client.get_many(ids)))

    async def unserved(self, jobs: Iterable[AsyncJob]) -> dict[str, str]:
        """By connection: why no worker starts or follows these jobs, whose states may so be out of date."""
        names = sorted({job.connection for job in jobs if not job.state.ended})
        workers = await _checks.run(self._client.store.monitor.workers) if names else []
        return {name: found.sentence for name in names if (found := unserved(name, workers))}

    def unstoppable(self, jobs: Iterable[AsyncJob]) -> list[str]:
        """The connections on which a cancel would not stop these jobs' runs."""
        return sorted(stop_problems(self._client._client, (job for job in jobs if not job.state.ended)))

    async def attempts(self, job: AsyncJob) -> list[Attempt]:
        """A rerun can drop a slice, so an attempt may be on a connection that the job no longer has."""
        return [each for each in await job.attempts() if self.caller.may_use([each.connection])]

    async def strays(self, job: AsyncJob) -> list[Stray]:
        hidden = {each.number for each in await job.attempts() if not self.caller.may_use([each.connection])}
        return [stray for stray in await job.strays() if stray.attempt not in hidden]

    async def logs(self, job: AsyncJob, number: int | None, *, follow: bool) -> AsyncGenerator[str, None]:
        """One attempt's lines. It never goes on to the next, which the caller might not be allowed to see."""
        if attempt := attempt_to_show(await self.attempts(job), number):
            async with aclosing(job.logs(follow, attempt=attempt.number)) as lines:
                async for line in lines:
                    yield line

    async def jobs(self, limit: int, **filters: Any) -> tuple[list[AsyncJob], str | None]:
        """A page, and the next one's cursor."""
        page = await self._client.page(limit=limit, **self._permissions.own_filters(filters))
        return list(filter(self._permissions.sees_job, page.jobs)), page.next

    async def last_failures(self, limit: int) -> list[AsyncJob]:
        failures = await self._client.last_failures(limit, connection=self.caller.connections)
        return list(filter(self._permissions.sees_job, failures))

    async def report(self, by: str, every: str | None, **filters: Any) -> Report:
        own = self._permissions.own_filters(filters)
        return await self._client.report(by=by, every=every, confined_to=self.caller.connections, **own)

    async def submit(self, connection: str, spec: Json, options: Mapping[str, Any]) -> AsyncJob:
        self._require(VERBS[Client.submit])
        checked = read_options(options)
        await self._learn_schedules()
        self._permissions.check_job(connection, spec, checked)
        await self._check_upstream((checked.after or {}).values())
        await self._check_key(connection, checked)
        job = await self._client.submit(connection, spec, **options)
        if not self._permissions.sees_job(job):  # Another submit has just taken the key.
            raise _taken(checked.key)
        self._log(VERBS[Client.submit], job.id)
        return job

    async def downstream(self, job: AsyncJob, nearest: int) -> list[AsyncJob]:
        return list(filter(self._permissions.sees_job, await job.downstream(nearest)))

    def can_repair(self, job: AsyncJob) -> bool:
        if job._record.why_no_repair or job.connection not in self.config.connections:
            return False
        backend = self._client.connections.backend(job.connection)
        return backend.can_repair and job.remote_state not in backend.nothing_to_repair

    async def workflow(self, workflow_id: str) -> AsyncWorkflow:
        workflow = await self._client.get_workflow(workflow_id)
        if not self._permissions.sees_workflow(workflow):
            raise WorkflowNotFound.named(workflow_id)
        return workflow

    async def workflows_among(self, ids: Iterable[str]) -> list[AsyncWorkflow]:
        """Without those that are gone, or hidden from the caller."""
        found = []
        for workflow_id in ids:
            with suppress(WorkflowNotFound):
                found.append(await self.workflow(workflow_id))
        return found

    async def workflow_is_stopping(self, job: AsyncJob) -> bool:
        workflows = self._client.store.workflows
        return job.workflow is not None and await _checks.run(workflows.is_stopping, job.workflow)

    async def workflow_starting(self, prefix: str) -> AsyncWorkflow:
        """By its whole id, or by the start of it. Workflows have no index by id."""
        with suppress(WorkflowNotFound):
            return await self.workflow(prefix)
        ids = islice(self._client.store.workflows.ids(), _NEWEST_WORKFLOWS)
        found = await _checks.run(lambda: [each for each in ids if each.startswith(prefix)])
        if len(found) == 1 and len(prefix) >= SHORTEST_ID:
            with suppress(WorkflowNotFound):  # Its message would give a hidden workflow's id away.
                return await self.workflow(found[0])
        raise WorkflowNotFound.named(prefix)

    async def workflows(self, limit: int, **filters: Any) -> tuple[list[AsyncWorkflow], str | None]:
        found, cursor = await self._client.page_workflows(limit=limit, **filters)
        return list(filter(self._permissions.sees_workflow, found)), cursor

    async def submit_workflow(self, definition: Json, params: Json | None, **options: Any) -> AsyncWorkflow:
        self._require(VERBS[Client.submit_workflow])
        await self._learn_schedules()
        self._permissions.check_labels(options.get("labels"))
        checked = await _checks.run(self._permissions.checked_workflow, definition, params)
        await self._check_upstream((options.get("after") or {}).values())
        workflow = await self._client.submit_workflow(
            checked, params, confined_to=self.caller.connections, **options
        )
        if not workflow.is_new and not self._permissions.sees_workflow(workflow):
            raise _taken(workflow.key)
        self._log(VERBS[Client.submit_workflow], workflow.id)
        return workflow

    async def timetable(self) -> Tables:
        return self._permissions.own_schedules(await self._client.timetable())

    async def schedules(self) -> list[ScheduleReport]:
        own = (await self.timetable()).schedules
        reports = [
            await self._with_own_note(each) for each in await self._client.schedules() if each.name in own
        ]
        hidden = await self._hidden_among(report.last_job for report in reports)
        return [
            each._replace(last_job=None, last_state=None) if each.last_job in hidden else each
            for each in reports
        ]

    async def schedule(self, name: str) -> ScheduleReport:
        reports = {report.name: report for report in await self.schedules()}
        if name not in reports:
            raise _no_schedule(name, reports)
        return reports[name]

    async def schedule_times(self, names: Iterable[str]) -> dict[str, list[TimeReport]]:
        own = (await self.timetable()).schedules.keys() & names
        found = await self._client.schedule_times(*own) if own else {}
        hidden = await self._hidden_among(
            each.job or each.workflow for times in found.values() for each in times
        )
        return {
            name: [
                TimeReport(each.time, "unknown", note="it ran on a connection that this token is not for")
                if (each.job or each.workflow) in hidden
                else await self._with_own_note(each)
                for each in times
            ]
            for name, times in found.items()
        }

    async def set_schedule(self, name: str, table: Json) -> None:
        self._require(VERBS[Client.set_schedule])
        schedule, tables = await _checks.run(read_schedule, name, table), await self._client.timetable()
        await _checks.run(self._permissions.check_schedule, name, schedule, tables)
        if self.caller.is_confined and name not in tables.schedules:
            # A schedule that has been removed leaves its times to the next one of that name.
            earlier = await self._client.list(labels={LABEL: name}, limit=_NEWEST_OF_A_SCHEDULE)
            if not all(map(self._permissions.sees_job, earlier)):
                raise Problem(
                    403, f"Jobs that this token is not for have the label {LABEL}={name}. Use another name."
                )
        token = self.caller.name if self.caller.name in self.config.tokens else None
        await self._client.set_schedule(name, schedule, token=token)
        self._log(VERBS[Client.set_schedule], name)

    async def backfills(self) -> dict[str, BackfillReport]:
        own, found = (await self.timetable()).schedules, await self._client.backfills()
        return {name: await self._with_own_note(each) for name, each in found.items() if name in own}

    async def audit(self, limit: int, since: str, by: str, cursor: str) -> tuple[list[Action], str | None]:
        """A page, and the next one's cursor."""
        narrow = None
        if self.caller.is_confined:
            await self._learn_limits()
            narrow = partial(self._permissions.own_part, (await self.timetable()).schedules)
        read = partial(self._client.audit, since or None, by or None, narrow=narrow)
        actions = await read(limit=limit, cursor=cursor or None)
        has_more = len(actions) == limit and await read(limit=1, cursor=actions[-1].id)
        return actions, actions[-1].id if has_more else None

    async def dead_letters(self, sink: str, limit: int | None = None) -> list[DeadLetter]:
        await self._check_name("sink", sink)
        return await self._client.dead_letters(sink, limit)

    async def all_strays(self) -> list[tuple[AsyncJob, Stray]]:
        jobs = {job.id: job for job, _ in await self._client.strays() if self._permissions.sees_job(job)}
        return [(job, stray) for job in jobs.values() for stray in await self.strays(job)]

    async def stats(self) -> Stats:
        await self._learn_limits()
        return self._permissions.own_stats(await self._client.stats())

    async def diagnosed_stats(self) -> tuple[Stats, dict[str, Diagnosis]]:
        await self._learn_limits()
        stats = await self._client.stats()
        own, diagnoses = self._permissions.own_stats(stats), await self._client.diagnose(stats)
        return own, {each.name: diagnoses[each.name] for each in own.connections}

    def runs_in_notice(self, connection: str, notice: Json) -> list[str]:
        self.caller.require_connections([connection])
        if connection not in {*self.config.connections, *self.config.set_aside("connections")}:
            raise Problem(404, f"no connection {connection!r}. {suggest(connection, self.connections)}")
        runs = self._client.connections.backend(connection).runs_in_notice(notice)
        if runs is None:
            kind = self.config.connections[connection].kind
            raise Problem(422, f"This is no notice about a run that a connection of kind {kind!r} can read.")
        return list(runs)

    def _require(self, verb: Verb) -> None:
        self.caller.require(verb.role, f"The action {verb.name!r}")

    def _log(self, verb: Verb, name: str) -> None:
        way = "by" if self.caller.is_person else "with the token"
        log.info("%s %s: %s %s %s", verb.addressed, name, verb.done, way, self.caller.name)

    async def _check_name(self, subject: str, name: str) -> None:
        if subject == "schedule":
            if name not in (known := (await self.timetable()).schedules):
                raise _no_schedule(name, known)
        elif not self.caller.is_confined and self._is_configured(subject, name):
            return  # That spares reading the stats of every connection.
        elif name not in (names := [each.name for each in getattr(await self.stats(), f"{subject}s")]):
            self.caller.require_connections([name] if subject == "connection" else [])
            if self.caller.is_confined:
                raise Problem(403, f"A {subject} that may serve other connections needs a token for all.")
            configured = (each for each in names if not each.startswith("@"))
            raise Problem(404, f"no {subject} {name!r}. {suggest(name, configured)}")

    def _is_configured(self, subject: str, name: str) -> bool:
        is_a_connections_limit = subject == "limit" and name in self.config.connections
        return is_a_connections_limit or name in getattr(self.config, f"{subject}s")

    async def _hidden_among(self, ids: Iterable[str | None]) -> set[str]:
        """Of jobs and workflows. A schedule's times may have run before its connections were changed."""
        if self.caller.connections is None:
            return set()
        named = set(filter(None, ids))
        others = list(named - {job.id for job in await self.jobs_among(list(named))})
        return await _checks.run(self._client.store.workflows.beyond, others, self.caller.connections)

    async def _with_own_note(self, report: _Noted) -> _Noted:
        return report._replace(note=report.note and await self._without_hidden_ids(report.note))

    async def _without_hidden_ids(self, text: str) -> str:
        """A worker's sentence may name whatever was in a schedule's way, by its label or its key."""
        for hidden in await self._hidden_among(_ID.findall(text)):
            text = text.replace(hidden, "(hidden)")
        return text

    async def _learn_limits(self) -> None:
        if self.caller.is_confined:
            self._permissions.learn_limits((await _checks.run(self._client.store.rules.read)).rules.limits)

    async def _check_running_job(self, verb: Verb, job: AsyncJob, arguments: Json) -> list[AsyncJob]:
        """Gives the jobs that run again with it."""
        self._permissions.check_starting(job.connections)
        if (spec := arguments.get("spec")) is not None:
            self._permissions.check_specs((connection, spec) for connection in job.connections)
            after = await job.after()
            references = references_in(spec, [*after, ITEM] if job.item_of or job._record.fans_out else after)
            await self._check_upstream(after[each.name] for each in references if each.name != ITEM)
        downstream = arguments.get("downstream", True)
        if verb.name == "mark_succeeded":  # Those that still wait for it would start too, on its word.
            await self._check_retry([job], downstream=True, waiting=True)
        elif job.state.ended:
            await self._check_retry([job], downstream=downstream)
        return list(filter(self._permissions.sees_job, await job.downstream())) if downstream else []

    async def _check_running_steps(self, steps: Collection[AsyncJob]) -> None:
        self._permissions.check_starting(name for job in steps for name in job.connections)
        await self._check_downstream(steps)

    async def _learn_schedules(self) -> None:
        if self.caller.is_confined:
            self._permissions.learn_schedules(await self._client.timetable())

    async def _check_key(self, connection: str, options: Options) -> None:
        """A rerun would replace a hidden job's slices, and so make its past visible."""
        if options.key and (self.caller.is_confined or options.on_existing == "rerun"):
            owner = await self._client.find(connection, options.key)
            if owner and not self._permissions.sees_job(owner):
                raise _taken(options.key)
            if owner and options.on_existing == "rerun":
                await self._check_downstream([owner])

    async def _check_downstream(self, jobs: Iterable[AsyncJob]) -> None:
        """For a retry of those of the jobs that have ended badly."""
        bad = [job for job in jobs if job.state != State.SUCCEEDED and not job.skipped]
        await self._check_retry([job for job in bad if job.state.ended], downstream=True)

    async def _check_retry(
        self, jobs: Iterable[AsyncJob], *, downstream: bool, waiting: bool = False
    ) -> None:
        """What runs behind these jobs must be the caller's to start."""
        if self.caller.is_confined or not self.caller.has("admin"):
            ids = [job.item_of or job.id for job in jobs]
            others = await self._client._started_by_retry(ids, downstream, waiting)
            self._permissions.check_started_by_retry(others)

    async def _check_past_times(self, schedule: str, arguments: Json) -> None:
        """To fire a time that has ended badly is to retry its job, or its workflow's."""
        if not self.caller.is_confined:
            return
        if "at" in arguments:
            ids = await _checks.run(self._client._client._fired_at, schedule, arguments["at"])
        else:
            plan = await self._client.backfill(schedule, arguments["start"], arguments["end"], dry_run=True)
            ids = [each.id for each in plan if each.id and each.state != State.SUCCEEDED]
        jobs = await self._client.get_many(ids)
        for workflow_id in set(ids) - {job.id for job in jobs}:
            with suppress(WorkflowNotFound):
                jobs += (await self._client.get_workflow(workflow_id)).jobs.values()
        await self._check_downstream(jobs)

    async def _check_upstream(self, job_ids: Iterable[str]) -> None:
        """A spec can copy the outputs of the jobs that it runs after."""
        if self.caller.is_confined:
            for job_id in set(job_ids):
                with suppress(WorkflowNotFound):
                    await self.workflow(job_id)
                    continue
                await self.job(job_id)


def attempt_to_show(attempts: list[Attempt], number: int | None) -> Attempt | None:
    """The one with this number, or else the latest that has a run."""
    if number is None:
        return next((each for each in reversed(attempts) if each.remote_id), None)
    for attempt in attempts:
        if attempt.number == number:
            return attempt
    raise Problem(404, f"The job has no attempt {number}. Leave out `attempt` for its latest run.")


def _no_schedule(name: str, known: Iterable[str]) -> Problem:
    return Problem(404, f"the workers have no schedule {name!r}. {suggest(name, known)}")


def _taken(key: str | None) -> KeyConflict:
    return KeyConflict(
        f"the key {key!r} is in use on a connection that this token is not for. Use a new key."
    )
