"""`Workflow` for asyncio."""

from collections.abc import Callable
from functools import partial
from typing import Self

from jobworker.client.async_job import AsyncJob, AsyncJobContext
from jobworker.job import DurationLike, Json
from jobworker.operations.verbs.waiting import Countdown
from jobworker.operations.verbs.workflow import Workflow, WorkflowView


class AsyncWorkflow(WorkflowView):
    """Has `Workflow`'s attributes, and its methods as coroutines.

    An attribute cannot wait for Redis, so `jobs` is `steps`. A step's `items()` reads its items.
    """

    def __init__(self, client: AsyncJobContext, workflow: Workflow) -> None:
        self._client, self._workflow = client, workflow
        self.is_new = workflow.is_new
        self._update(workflow)

    async def as_dict(self, *, items: bool = False) -> Json:
        return await self._client._redis_calls.run(self._workflow.as_dict, items=items)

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
        return self._update(await self._client._redis_calls.run(method))

    def _update(self, workflow: Workflow) -> Self:
        self._snapshot = workflow._snapshot
        self.jobs = self.steps = {step: AsyncJob(self._client, job) for step, job in workflow.steps.items()}
        return self
