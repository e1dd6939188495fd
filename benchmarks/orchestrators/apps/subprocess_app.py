"""The floor: the commands alone, with no record kept."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.orchestrators.apps.work import PARALLELISM, Workflow, command, serve


def step(number: int) -> None:
    subprocess.run(command(number), check=True)


def run(workflow: Workflow) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(1 if workflow.shape == "chain" else PARALLELISM) as pool:
        list(pool.map(step, range(workflow.steps)))
    return time.monotonic() - began


serve(run)
