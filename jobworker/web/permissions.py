"""What a token's role and connections let it see and send."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from jobworker.client.async_job import AsyncJob
from jobworker.client.async_workflow import AsyncWorkflow
from jobworker.config import Config
from jobworker.config.schedule import LABEL, Schedule
from jobworker.errors import InvalidSpec, UsageError, suggest
from jobworker.job import Action, Json
from jobworker.operations.connections import Connections
from jobworker.operations.tables import Tables
from jobworker.operations.verbs.job import JobView
from jobworker.spec import encode_spec
from jobworker.spec.checks import ways_of
from jobworker.spec.for_each import read_step_options
from jobworker.spec.options import Options, read_options
from jobworker.spec.workflow import Definition, read_workflow
from jobworker.store.rules import LimitRule
from jobworker.store.stats import Stats
from jobworker.web.access import Caller
from jobworker.web.problems import Problem


class Permissions:
    """The checks raise a `Problem` with the status 403. Nothing here calls Redis."""

    def __init__(self, caller: Caller, config: Config, connections: Connections) -> None:
        self._caller, self._config, self._connections = caller, config, connections
        self._hidden_schedules: set[str] = set()
        self._is_for_schedule = False
        self._published_limits: Mapping[str, LimitRule] = {}

    def sees_job(self, job: JobView) -> bool:
        """Its attempts, its errors and its log may come from any of its slices."""
        return self._caller.may_use(job.connections)

    def sees_workflow(self, workflow: AsyncWorkflow) -> bool:
        """While it is being stored, not all of its connections are known."""
        known = len(workflow.steps) == len(workflow.after)
        return not self._caller.is_confined or (known and all(map(self.sees_job, workflow.steps.values())))

    def own_schedules(self, tables: Tables) -> Tables:
        """A wrong table's connections are not known."""
        if not self._caller.is_confined:
            return tables
        own = {
            name: each for name, each in tables.schedules.items() if self._caller.may_use(each.connections)
        }
        return tables._replace(schedules=own, set_aside={}, differences={})

    def learn_schedules(self, tables: Tables) -> None:
        """For `check_labels`, which cannot read them itself."""
        self._hidden_schedules = {*tables.schedules, *tables.set_aside} - self.own_schedules(
            tables
        ).schedules.keys()

    def learn_limits(self, published: Mapping[str, LimitRule]) -> None:
        """The workers' config may be newer than this server's, and share a limit with more connections."""
        self._published_limits = published

    def own_filters(self, filters: dict[str, Any]) -> dict[str, Any]:
        named = filters.get("connection") or ()
        self._caller.require_connections(named)
        return filters | {"connection": named or self._caller.connections}

    def check_started_by_retry(self, jobs: Sequence[AsyncJob]) -> None:
        if not all(map(self.sees_job, jobs)):
            raise Problem(
                403,
                "This would also start a job on a connection that this token is not for. Use another token. "
                "If that job has run already, you can leave it alone, with downstream set to false.",
            )
        self.check_starting(name for job in jobs for name in job.connections)

    def own_stats(self, stats: Stats) -> Stats:
        """Sinks, workers and the totals are about all connections, so only a token for all gets them."""
        if not self._caller.is_confined:
            return stats
        return Stats(
            connections=[each for each in stats.connections if self._caller.may_use([each.name])],
            limits=[each for each in stats.limits if self._sees_limit(each.name)],
            strays=0,
            jobs_with_strays=0,
            sweep_age=stats.sweep_age,
            kick_age=stats.kick_age,
            beat_age=stats.beat_age,
            beat_sending=stats.beat_sending,
        )

    def own_part(self, own_schedules: Container[str], action: Action) -> Action | None:
        """What a confined caller sees of an entry of the audit trail."""
        may_use = self._caller.may_use
        jobs = {job_id: connections for job_id, connections in action.jobs.items() if may_use(connections)}
        is_seen = {
            "job": bool(jobs),
            "workflow": action.connections is not None and may_use(action.connections),
            "schedule": action.name in own_schedules,
            "connection": may_use([action.name]),
            "limit": self._sees_limit(action.name),
        }
        return replace(action, jobs=jobs) if is_seen.get(action.subject) else None

    def _sees_limit(self, name: str) -> bool:
        """A connection's `max_active` is a limit of its name."""
        limit = self._published_limits.get(name) or self._config.limits.get(name)
        return self._caller.may_use((limit and limit.connections) or [name])

    def check_job(self, connection: str, spec: Any, options: Options) -> None:
        ways = [(connection, spec), *ways_of(connection, spec, options)]
        self.check_starting(name for name, _ in ways)
        self._check_on_end(options.on_end)
        self.check_labels(options.labels)
        self.check_specs(ways)

    def _check_on_end(self, signature: Any) -> None:
        if signature is None:
            return
        self._caller.require("admin", "on_end sends a task to the workers, so it")
        if self._caller.is_confined:
            raise Problem(403, "on_end can start a job anywhere, so it needs a token for all connections.")

    def check_starting(self, connections: Iterable[str]) -> None:
        """A token for all connections is not meant to be a login to a machine."""
        for name in set(connections):
            self._caller.require_connections([name])
            if self._caller.has("admin") or self._caller.is_confined:
                continue
            if self._connections.backend(name).runs_commands:
                raise Problem(
                    403,
                    f"The connection {name!r} runs commands, so it needs the role admin, "
                    "or a token that names it in `connections`.",
                )

    def checked_workflow(self, definition: Json | Definition, params: Json | None) -> Definition:
        """The steps are checked as they will be stored, since a parameter can name a slice's connection."""
        checked = read_workflow(definition)
        self._check_on_end(checked.options.get("on_end"))
        values = checked.values(params)
        for name, step in checked.steps.items():
            try:
                spec, options = step.filled(values)
                self.check_job(step.connection, spec, read_step_options(options))
            except UsageError as error:
                raise type(error)(f"step {name!r}: {error}") from None
        return checked

    def check_schedule(self, name: str, schedule: Schedule, tables: Tables) -> None:
        """As for the job or the workflow that it would submit. A time's own values change no rights."""
        self.check_overriding(name, tables)
        own = self.own_schedules(tables)
        for other in schedule.after or ():
            if other not in {*own.schedules, *own.set_aside}:
                raise InvalidSpec(f"after: no schedule {other!r}. {suggest(other, own.schedules)}")
        self._is_for_schedule, time = True, next(schedule.times_after(0))
        encode_spec(schedule.spec)  # It refuses what is too deep to fill in.
        if schedule.workflow:
            self.checked_workflow(schedule.definition, schedule.workflow_submission(name, time)[0])
        else:
            spec, options = schedule.submission(name, time)
            self.check_job(schedule.connection, spec, read_options(options))

    def check_overriding(self, name: str, tables: Tables) -> None:
        """Both the table in force and the config's beneath it must be the caller's."""
        self.learn_schedules(tables)
        if name in self._hidden_schedules or not self._caller.may_use(tables.overridden.get(name, ())):
            raise Problem(403, f"The name {name!r} belongs to a schedule that this token is not for.")

    def check_shown(self, fired: object) -> None:
        """A schedule's time may have run before its connections were changed."""
        is_hidden_job = isinstance(fired, AsyncJob) and not self.sees_job(fired)
        is_hidden_workflow = isinstance(fired, AsyncWorkflow) and not all(
            map(self.sees_job, fired.jobs.values())
        )
        if is_hidden_job or is_hidden_workflow:
            raise Problem(403, "That time has run already, on a connection that this token is not for.")

    def check_labels(self, labels: Mapping[str, str] | None) -> None:
        """A job with a schedule's label counts for its `overlap`, and so could make it skip for good."""
        name = (labels or {}).get(LABEL, "")
        if name in self._hidden_schedules:
            raise Problem(
                403,
                f"The label {LABEL}={name} belongs to a schedule that this token is not for. Use another.",
            )

    def check_specs(self, ways: Iterable[tuple[str, Any]]) -> None:
        if self._caller.has("admin") and not self._is_for_schedule:
            return
        for connection, spec in ways:
            backend = self._connections.backend(connection)
            if isinstance(spec, dict) and (field := backend.privileged(spec)):
                self._caller.require("admin", f"{field} uses a secret of the workers, so it")
                raise Problem(
                    403, f"{field} uses a secret of the workers. Put such a schedule in their config."
                )
