"""`Job` for asyncio."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, Protocol, Self

from jobworker.backends.base import Node
from jobworker.backends.outputs import whole
from jobworker.client.threads import P, T, Threads
from jobworker.errors import JobFailed, WaitTimeout
from jobworker.job import DurationLike, Json, Record, State
from jobworker.operations.verbs.job import Job, JobView
from jobworker.store.snapshot import Snapshot


class AsyncJobContext(Protocol):
    """What a job needs of the asyncio client that it came from."""

    _redis_calls: Threads
    _service_calls: Threads

    def watch(
        self, jobs: Iterable["AsyncJob"], timeout: DurationLike | None = None
    ) -> AsyncGenerator["AsyncJob", None]: ...


def _reading(
    method: Callable[Concatenate[Job, P], T],
) -> Callable[Concatenate["AsyncJob", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncJob", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._client._redis_calls.run(method, self._job, *args, **kwargs)

    return call


def _returning_self(
    method: Callable[Concatenate[Job, P], Job],
) -> Callable[Concatenate["AsyncJob", P], Coroutine[Any, Any, "AsyncJob"]]:
    @wraps(method)
    async def call(self: "AsyncJob", /, *args: P.args, **kwargs: P.kwargs) -> "AsyncJob":
        # A repair asks the service first, which must not hold up calls to Redis.
        threads = self._client._service_calls if kwargs.get("repair") else self._client._redis_calls
        await threads.run(method, self._job, *args, **kwargs)
        return self

    return call


class AsyncJob(JobView):
    """Has `Job`'s attributes, and its methods as coroutines. `spec` is one too, since it reads Redis."""

    _job: Job

    def __init__(self, client: AsyncJobContext, job: Job) -> None:
        self._client, self._job = client, job
        self.is_new = job.is_new

    refresh = _returning_self(Job.refresh)
    cancel = _returning_self(Job.cancel)
    retry = _returning_self(Job.retry)
    approve = _returning_self(Job.approve)
    reject = _returning_self(Job.reject)
    mark_succeeded = _returning_self(Job.mark_succeeded)
    abandon = _returning_self(Job.abandon)
    attach = _returning_self(Job.attach)
    as_dict = _reading(Job.as_dict)
    outputs = _reading(Job.outputs)
    after = _reading(Job.after)
    history = _reading(Job.history)
    attempts = _reading(Job.attempts)
    strays = _reading(Job.strays)

    async def downstream(self, nearest: int | None = None) -> list["AsyncJob"]:
        jobs = await self._client._redis_calls.run(self._job.downstream, nearest)
        return [AsyncJob(self._client, job) for job in jobs]

    async def items(
        self, state: str | None = None, first: int = 0, limit: int | None = None
    ) -> list["AsyncJob"]:
        jobs = await self._client._redis_calls.run(self._job.items, state, first, limit)
        return [AsyncJob(self._client, job) for job in jobs]

    async def spec(self) -> Json:
        return await self._client._redis_calls.run(lambda: self._job.spec)

    async def nodes(self) -> Sequence[Node]:
        return await self._client._service_calls.run(self._job.nodes)

    async def wait(self, timeout: DurationLike | None = None) -> Self:
        """The job, once it has ended in any state. Cancelling the wait leaves the job alone."""
        async for _ in self._client.watch([self], timeout):
            pass
        return self

    async def result(self, timeout: DurationLike | None = None) -> Json:
        """The outputs, once the job has succeeded. Else `JobFailed`, as when one is unavailable."""
        if (await self.wait(timeout)).state != State.SUCCEEDED:
            raise JobFailed.of(self._record, self)
        return whole(await self.outputs(), self.id, self)

    async def logs(self, follow: bool = False, *, attempt: int | None = None) -> AsyncGenerator[str, None]:
        """As `Job.logs`."""
        pages = self._job._log_pages(follow, attempt)
        while (page := await self._client._service_calls.run(lambda: next(pages, None))) is not None:
            for line in page:
                yield line
            if not page:
                with suppress(WaitTimeout):
                    await self.wait(self._job._log_pause)

    @property
    def _record(self) -> Record:
        return self._job._record

    @property
    def _snapshot(self) -> Snapshot:
        return self._job._snapshot
