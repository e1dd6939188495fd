"""Prefect's flows, called in this process, which spares them a deployment, a worker and a process's start."""

import subprocess
import time

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

from benchmarks.orchestrators.apps.work import PARALLELISM, Workflow, command, serve


@task(cache_policy=NO_CACHE)
def step(number: int) -> None:
    subprocess.run(command(number), check=True)


@flow
def chain(steps: int) -> None:
    for number in range(steps):
        step(number)


@flow(task_runner=ThreadPoolTaskRunner(max_workers=PARALLELISM))
def fan_out(steps: int) -> None:
    step.map(range(steps)).result()


def run(workflow: Workflow) -> float:
    began = time.monotonic()
    (chain if workflow.shape == "chain" else fan_out)(workflow.steps)
    return time.monotonic() - began


serve(run)
