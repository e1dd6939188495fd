"""`Workflow` for asyncio."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Self

from jobworker.client.async_job import AsyncJob, AsyncJobContext
from jobworker.client.threads import P, T
from jobworker.job import DurationLike, Json
from jobworker.operations.verbs.waiting import Countdown
from jobworker.operations.verbs.workflow import Workflow, WorkflowView


class AsyncWorkflow(WorkflowView):
    """Has `Workflow`'s attributes, and its methods as coroutines.

    An attribute cannot wait for Redis, so `jobs` has the items only if they were read with the workflow.
    """

    def __init__(self, client: AsyncJobContext, workflow: Workflow) -> None:
        self._client, self._workflow = client, workflow
        self._has_items = "jobs" in vars(workflow)
        self.is_new = workflow.is_new
        self._update(workflow)

    async def as_dict(self, *, items: bool = True) -> Json:
        as_dict = partial(self._workflow.as_dict, items=items and self._has_items)
        return await self._client._redis_calls.run(as_dict)

    async def refresh(self) -> Self:
        return await self._do(self._workflow.refresh)

    async def cancel(self, *, seen: int | None = None) -> Self:
        return await self._do(partial(self._workflow.cancel, seen=seen))

    async def retry(self, *, seen: int | None = None) -> Self:
        return await self._do(partial(self._workflow.retry, seen=seen))

    async def wait(self, timeout: DurationLike | None = None) -> Self:
        """The workflow, once it has ended in any state. Cancelling the wait leaves it alone."""
        countdown = Countdown(timeout)
        while True:  # A retry may bring back a job that had ended.
            await self._do(self._workflow._make_whole)
            async for _ in self._client.watch(self.steps.values(), countdown.left()):
                pass
            if (await self.refresh()).state != "running":
                return self

    async def _do(self, method: Callable[[], Workflow]) -> Self:
        return self._update(
            await self._client._redis_calls.run(with_items(method) if self._has_items else method)
        )

    def _update(self, workflow: Workflow) -> Self:
        self._snapshot = workflow._snapshot
        jobs = workflow.jobs if self._has_items else workflow.steps
        self.jobs = {name: AsyncJob(self._client, job) for name, job in jobs.items()}
        self.steps = {step: self.jobs[step] for step in workflow.steps}
        return self


def with_items(method: Callable[P, T]) -> Callable[P, T]:
    """Has a method that gives a workflow, or a list of them, read their items too."""

    @wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        found = method(*args, **kwargs)
        for workflow in found if isinstance(found, list) else [found]:
            _ = getattr(workflow, "jobs", None)
        return found

    return call
