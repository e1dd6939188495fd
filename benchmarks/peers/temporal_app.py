"""Temporal: a workflow for each job, which polls by an activity loop or in one heartbeating activity."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from benchmarks.peers import calls
    from benchmarks.service.replies import beast_id

QUEUE = "bench"


@activity.defn
def poll_once(run: str) -> bool:
    return calls.has_ended(run)


@activity.defn
def poll_to_the_end(run: str, interval: float) -> None:
    while not calls.has_ended(run):
        activity.heartbeat()
        time.sleep(interval)


@workflow.defn(name="loop")
class Loop:
    @workflow.run
    async def run(self, run: str, interval: float) -> None:
        while not await workflow.execute_activity(
            poll_once, run, start_to_close_timeout=timedelta(seconds=30)
        ):
            await workflow.sleep(interval)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[run, interval])


@workflow.defn(name="heartbeat")
class Heartbeat:
    @workflow.run
    async def run(self, run: str, interval: float) -> None:
        await workflow.execute_activity(
            poll_to_the_end,
            args=[run, interval],
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=timedelta(minutes=1),
        )


async def main(address: str, style: str, runs: int, interval: float) -> None:
    client = await Client.connect(address)
    async with Worker(
        client,
        task_queue=QUEUE,
        workflows=[Loop, Heartbeat],
        activities=[poll_once, poll_to_the_end],
        activity_executor=ThreadPoolExecutor(runs),
        max_concurrent_activities=runs,
        # The SDK's pace under a heartbeat_timeout of two intervals, which a busy machine would trip.
        max_heartbeat_throttle_interval=timedelta(seconds=0.8 * 2 * interval),
    ):
        for run in map(beast_id, range(runs)):
            await client.start_workflow(style, args=[run, interval], id=run, task_queue=QUEUE)
            await asyncio.sleep(interval / runs)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])))
