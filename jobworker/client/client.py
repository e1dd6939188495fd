"""Connects, finds jobs and reads the fleet. Its verbs come from `jobworker.operations.verbs`."""

import builtins
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, Unpack

from jobworker.backends.base import Request
from jobworker.client.diagnosis import Diagnosis, diagnose
from jobworker.client.preview import preview
from jobworker.client.report import Report, make_report
from jobworker.config import ConfigSource, load_usable_config
from jobworker.errors import InvalidOption
from jobworker.forks import Lock
from jobworker.job import DurationLike, Json, OptionValues, Stray
from jobworker.operations.connections import Connections
from jobworker.operations.filters import FieldFilters, Filters, When, last_failures, matching, one_page
from jobworker.operations.intake import Intake
from jobworker.operations.stand_in import StandIn
from jobworker.operations.verbs.audit import AuditVerbs
from jobworker.operations.verbs.fleet import FleetVerbs
from jobworker.operations.verbs.job import Job
from jobworker.operations.verbs.jobs import JobVerbs
from jobworker.operations.verbs.schedules import ScheduleVerbs
from jobworker.operations.verbs.workflow import (
    Workflow,
    WorkflowFilters,
    matching_workflows,
    page_of_workflows,
)
from jobworker.store import Store, Wake
from jobworker.store.connect import connect
from jobworker.store.stats import LimitStats, Stats

if TYPE_CHECKING:
    from celery import Celery


@dataclass(frozen=True)
class Page:
    jobs: list[Job]
    next: str | None
    """The `cursor` of the page after this one. `None` if there is none."""


class Client(ScheduleVerbs, JobVerbs, FleetVerbs, AuditVerbs):
    """Safe to share between threads. It connects when it is first used."""

    def __init__(self, config: ConfigSource = None, *, store: Store | None = None) -> None:
        self.config = load_usable_config(config)
        self.store = store or Store(connect(self.config.redis_url), self.config.namespace, self._wake)
        self.connections = Connections(self.config, self.store)
        self._intake = Intake(self.connections, self.store, self._address, is_caller=bool(self.config.local))
        if self.config.local and not store:
            self._stand_in = StandIn(self.config, self.store)
        self._app: Celery | None = None
        self._app_lock = Lock()

    def list_workflows(
        self, *, limit: int | None = 100, **filters: Unpack[WorkflowFilters]
    ) -> builtins.list[Workflow]:
        """Workflows, newest first."""
        if limit is not None and limit < 1:
            raise InvalidOption(f"limit must be at least 1, not {limit}")
        found = matching_workflows(self.store, filters)
        return [Workflow(self, snapshot) for snapshot in islice(found, limit)]

    def page_workflows(
        self, *, limit: int = 100, cursor: str | None = None, **filters: Unpack[WorkflowFilters]
    ) -> tuple[builtins.list[Workflow], str | None]:
        """One page of `list_workflows`, and the next one's cursor. To bound the work, a page may be short."""
        found, following = page_of_workflows(self.store, filters, max(limit, 1), cursor)
        return [Workflow(self, snapshot) for snapshot in found], following

    def preview(self, connection: str, spec: Json, **options: Unpack[OptionValues]) -> Request:
        """Check as `submit` does, and return the first create request, secrets hidden. Nothing is stored."""
        return preview(self.connections, connection, spec, options)

    def get_many(self, job_ids: Iterable[str]) -> builtins.list[Job]:
        """Those of these jobs that are retained, in order."""
        return [Job(self, found) for found in self.store.jobs.read([*map(str, job_ids)]) if found]

    def find(self, connection: str, key: str) -> Job | None:
        """The job that has this key, if one is retained."""
        [found] = self.store.jobs.read_by_key(connection, [str(key)])
        return found and Job(self, found)

    def list(
        self,
        *,
        state: str | Iterable[str] | None = None,
        connection: str | Iterable[str] | None = None,
        labels: Mapping[str, str] | None = None,
        name: str | None = None,
        key: str | None = None,
        since: When | None = None,
        until: When | None = None,
        ended_since: When | None = None,
        search: str | None = None,
        cause: str | None = None,
        failed_with: str | None = None,
        without: str | None = None,
        limit: int | None = 100,
    ) -> builtins.list[Job]:
        """Jobs, newest first. `since` and `until` go by creation. A duration counts back from now."""
        filters = Filters(state=state, connection=connection, labels=labels, name=name, key=key)
        filters |= Filters(since=since, until=until, ended_since=ended_since)
        filters |= Filters(search=search, cause=cause, failed_with=failed_with, without=without)
        return [Job(self, snapshot) for snapshot in matching(self.store, filters, limit)]

    def page(
        self,
        *,
        limit: int = 100,
        cursor: str | None = None,
        search: str | None = None,
        **filters: Unpack[FieldFilters],
    ) -> Page:
        """A part of `list`. An empty `search`, as a form sends it, is no filter.

        A call looks at 10,000 jobs at most, so a page may be short, or empty, and still have a `next`.
        """
        wanted: Filters = {**filters, "search": str(search or "").strip() or None}
        found, next_cursor = one_page(self.store, wanted, limit, cursor)
        return Page([Job(self, snapshot) for snapshot in found], next_cursor)

    def last_failures(
        self,
        limit: int = 10,
        *,
        connection: str | Iterable[str] | None = None,
        ended_since: When | None = None,
    ) -> builtins.list[Job]:
        """The jobs that failed or timed out last, the latest first, at a cost that does not grow."""
        found = last_failures(self.store, limit, Filters(connection=connection, ended_since=ended_since))
        return [Job(self, snapshot) for snapshot in found]

    def report(
        self,
        by: str = "connection",
        *,
        every: DurationLike | None = None,
        confined_to: str | Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> Report:
        """Sum up the jobs that the filters of `list` match, by connection, cause, name or "label:NAME".

        With `every`, such as "1h", they are also summed up by the period of their creation.
        `confined_to` names connections. A job with a slice on any other is left out.
        """
        return make_report(self.store, self.config.retention, by, every, confined_to, filters)

    def as_completed(self, jobs: Iterable[Job], timeout: DurationLike | None = None) -> Iterator[Job]:
        """Each job once, as it ends. `WaitTimeout` if some have not within `timeout`."""
        return (job for job in self.watch(jobs, timeout) if job.state.ended)

    def limits(self) -> builtins.list[LimitStats]:
        """Each limit and connection: its `max_active`, where that comes from, its use, and how many wait."""
        return self.stats().limits

    def service(self, connection: str) -> Any:
        """The service's other calls. They need its credentials, and keep to the fleet's rate limit."""
        return self.connections.backend(connection).service()

    def stats(self) -> Stats:
        """The whole fleet in one reading, whose cost does not grow with the number of jobs."""
        return self.store.monitor.read(self.config)

    def diagnose(self, stats: Stats | None = None) -> dict[str, Diagnosis]:
        """Why nothing is starting, for each connection. Pass `stats` to have that reading explained."""
        return diagnose(stats or self.stats(), self.store)

    def strays(self) -> builtins.list[tuple[Job, Stray]]:
        """Every stray run of a retained job."""
        found = self.store.jobs.read(list(dict.fromkeys(self.store.jobs.with_strays())))
        jobs = (Job(self, snapshot) for snapshot in found if snapshot)
        return [(job, stray) for job in jobs for stray in job.strays()]

    def close(self) -> None:
        if self._stand_in:
            self._stand_in.close()
        self.connections.close()
        self.store.close()
        if self._app:
            self._app.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _address(self, on_end: Any) -> Any:
        from jobworker.celery.broker.destinations import address_on_end
        from jobworker.celery.broker.wake import mounted_apps

        return address_on_end(mounted_apps.get((self.config.redis_url, self.config.namespace)), on_end)

    def _wake(self, wakes: Sequence[Wake]) -> None:
        # Celery takes a while to import, and a client that only reads never needs it.
        from jobworker.celery.broker.wake import mounted_apps, producer_app, send_wakes

        app = mounted_apps.get((self.config.redis_url, self.config.namespace))
        if app is None:
            with self._app_lock:
                app = self._app = self._app or producer_app(self.config)
        send_wakes(app, self.config.queue, wakes)
