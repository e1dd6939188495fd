"""`Client` for asyncio: its calls run in threads, and its waits need none."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Self, TypeVar

from jobworker.client.async_job import AsyncJob
from jobworker.client.async_workflow import AsyncWorkflow
from jobworker.client.client import Client, Page
from jobworker.client.listener import Listener
from jobworker.client.threads import P, T, Threads
from jobworker.config import Config, ConfigSource
from jobworker.errors import StoreUnavailable
from jobworker.forks import PerProcess
from jobworker.job import DurationLike, Stray
from jobworker.operations.connections import Connections
from jobworker.operations.verbs.bulk import BulkResult
from jobworker.operations.verbs.job import Job
from jobworker.operations.verbs.waiting import OUTAGE_PAUSE, Watch
from jobworker.operations.verbs.workflow import Workflow
from jobworker.store import Store

R = TypeVar("R")


@dataclass(frozen=True)
class AsyncBulkResult:
    """See `BulkResult`."""

    jobs: list[AsyncJob]
    skipped: list[AsyncJob]
    may_be_alive: list[AsyncJob]
    downstream: list[AsyncJob]
    dependents: list[AsyncJob]


@dataclass(frozen=True)
class AsyncPage:
    """See `Page`."""

    jobs: list[AsyncJob]
    next: str | None


class AsyncService:
    """A service's other calls as coroutines. One that would iterate gives a list."""

    def __init__(self, service: object, threads: Threads) -> None:
        self._service, self._threads = service, threads

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        method = getattr(self._service, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            return list(result) if isinstance(result, Iterator) else result

        return lambda *args, **kwargs: self._threads.run(call, *args, **kwargs)


def _as_is(_: "AsyncClient", value: T) -> T:
    return value


def _jobs(client: "AsyncClient", jobs: list[Job]) -> list[AsyncJob]:
    return [AsyncJob(client, job) for job in jobs]


def _job_or_none(client: "AsyncClient", job: Job | None) -> AsyncJob | None:
    return AsyncJob(client, job) if job else None


def _strays(client: "AsyncClient", found: list[tuple[Job, Stray]]) -> list[tuple[AsyncJob, Stray]]:
    return [(AsyncJob(client, job), stray) for job, stray in found]


def _bulk(client: "AsyncClient", done: BulkResult) -> AsyncBulkResult:
    parts = done.jobs, done.skipped, done.may_be_alive, done.downstream, done.dependents
    return AsyncBulkResult(*(_jobs(client, part) for part in parts))


def _page(client: "AsyncClient", page: Page) -> AsyncPage:
    return AsyncPage(_jobs(client, page.jobs), page.next)


def _workflows(client: "AsyncClient", workflows: list[Workflow]) -> list[AsyncWorkflow]:
    return [AsyncWorkflow(client, workflow) for workflow in workflows]


def _page_of_workflows(
    client: "AsyncClient", page: tuple[list[Workflow], str | None]
) -> tuple[list[AsyncWorkflow], str | None]:
    return _workflows(client, page[0]), page[1]


def _fired(client: "AsyncClient", fired: Job | Workflow) -> AsyncJob | AsyncWorkflow:
    return AsyncJob(client, fired) if isinstance(fired, Job) else AsyncWorkflow(client, fired)


def _converted(
    method: Callable[Concatenate[Client, P], T], convert: Callable[["AsyncClient", T], R]
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> R:
        threads = self._reports if method is Client.report else self._redis_calls
        return convert(self, await threads.run(method, self._client, *args, **kwargs))

    return call


def _plain(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    return _converted(method, _as_is)


class AsyncClient:
    """Has `Client`'s methods, as coroutines and async iterators. It connects when it is first used."""

    def __init__(self, config: ConfigSource = None, *, store: Store | None = None) -> None:
        self._client = Client(config, store=store)
        # The threads are separate, so that a hung service or a long report delays no submit and no wait.
        self._redis_calls, self._service_calls = Threads("redis"), Threads("service")
        self._reports = Threads("reports", most=2)
        self._listener = PerProcess(Listener)

    submit = _converted(Client.submit, AsyncJob)
    submit_many = _converted(Client.submit_many, _jobs)
    submit_workflow = _converted(Client.submit_workflow, AsyncWorkflow)
    get_workflow = _converted(Client.get_workflow, AsyncWorkflow)
    list_workflows = _converted(Client.list_workflows, _workflows)
    page_workflows = _converted(Client.page_workflows, _page_of_workflows)
    attach = _converted(Client.attach, AsyncJob)
    get = _converted(Client.get, AsyncJob)
    get_many = _converted(Client.get_many, _jobs)
    find = _converted(Client.find, _job_or_none)
    list = _converted(Client.list, _jobs)
    page = _converted(Client.page, _page)
    last_failures = _converted(Client.last_failures, _jobs)
    strays = _converted(Client.strays, _strays)
    cancel_many = _converted(Client.cancel_many, _bulk)
    retry_many = _converted(Client.retry_many, _bulk)
    _started_by_retry = _converted(Client._started_by_retry, _jobs)
    report = _plain(Client.report)
    audit = _plain(Client.audit)
    preview = _plain(Client.preview)
    poll_now = _plain(Client.poll_now)
    pause = _plain(Client.pause)
    resume = _plain(Client.resume)
    limits = _plain(Client.limits)
    set_limit = _plain(Client.set_limit)
    reset_limit = _plain(Client.reset_limit)
    schedules = _plain(Client.schedules)
    schedule_times = _plain(Client.schedule_times)
    timetable = _plain(Client.timetable)
    set_schedule = _plain(Client.set_schedule)
    reset_schedule = _plain(Client.reset_schedule)
    pause_schedule = _plain(Client.pause_schedule)
    resume_schedule = _plain(Client.resume_schedule)
    fire = _converted(Client.fire, _fired)
    backfill = _plain(Client.backfill)
    backfills = _plain(Client.backfills)
    stop_backfill = _plain(Client.stop_backfill)
    stats = _plain(Client.stats)
    diagnose = _plain(Client.diagnose)
    sinks = _plain(Client.sinks)
    dead_letters = _plain(Client.dead_letters)
    replay = _plain(Client.replay)
    skip = _plain(Client.skip)
    forget_sink = _plain(Client.forget_sink)
    forget_connection = _plain(Client.forget_connection)

    @property
    def config(self) -> Config:
        return self._client.config

    @property
    def store(self) -> Store:
        return self._client.store

    @property
    def connections(self) -> Connections:
        return self._client.connections

    def watch(
        self, jobs: Iterable[AsyncJob], timeout: DurationLike | None = None
    ) -> AsyncGenerator[AsyncJob, None]:
        """Each job as it is now, then again whenever it changes, until all have ended."""
        given = [*jobs]
        watch = self._client._watch([job._job for job in given], timeout)
        return self._follow(watch, {id(job._job): job for job in given})

    async def as_completed(
        self, jobs: Iterable[AsyncJob], timeout: DurationLike | None = None
    ) -> AsyncGenerator[AsyncJob, None]:
        """Each job once, as it ends. `WaitTimeout` if some have not within `timeout`."""
        async with aclosing(self.watch(jobs, timeout)) as changes:
            async for job in changes:
                if job.state.ended:
                    yield job

    async def service(self, connection: str) -> AsyncService:
        """The service's other calls. They need its credentials, and keep to the fleet's rate limit."""
        service = await self._service_calls.run(self._client.service, connection)
        return AsyncService(service, self._service_calls)

    async def close(self) -> None:
        await self._redis_calls.run(self._client.close)
        self._redis_calls.dismiss()
        self._service_calls.dismiss()
        self._reports.dismiss()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _follow(self, watch: Watch, given: dict[int, AsyncJob]) -> AsyncGenerator[AsyncJob, None]:
        changed: Collection[str] = ()
        with self._listener.get().inbox(watch.store, watch.waiting) as inbox:
            while watch.waiting:
                try:
                    news = await self._redis_calls.run(_news, watch, changed)
                except StoreUnavailable as outage:
                    watch.ride_out(outage)
                    await asyncio.sleep(OUTAGE_PAUSE)
                    continue
                for job in news:
                    yield given[id(job)]
                if watch.waiting:
                    changed = await inbox.changed(watch.patience())


def _news(watch: Watch, changed: Collection[str]) -> list[Job]:
    return list(watch.look(changed))
