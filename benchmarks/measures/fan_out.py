"""A step with for_each over ten times the items"""

import time
from statistics import median

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_most, paired_ratio
from benchmarks.fleet import CONNECTION
from benchmarks.longest_script import ScriptWatch
from benchmarks.processes import Failed
from benchmarks.scripts import redis_cpu
from benchmarks.specs import SPECS
from benchmarks.stand_in import StandIn
from jobworker.operations.verbs.workflow import Workflow


def measure(effort: Effort) -> list[Figure]:
    large = effort.pick(10_000, 1000)
    small = large // 10
    with StandIn() as system:
        costs = [_ms_an_item(system, size) for size in [small, small, *[large, small] * effort.repeats]][1:]
        with ScriptWatch(system.redis) as scripts:
            _cancel_and_retry(system, large)
        longest = scripts.longest(at_most(20))
    # Each large one is set against the small ones just before and after it.
    pairs = [(costs[at], (costs[at - 1] + costs[at + 1]) / 2) for at in range(1, len(costs), 2)]
    growth = paired_ratio(f"an item's CPU among {large:,} / among {small:,}", pairs, at_most(1.3))
    growth.note = f"from {median(costs[::2]):.3g} to {median(costs[1::2]):.3g} ms"
    return [growth, *longest]


def _submit(system: StandIn, size: int) -> Workflow:
    step = {"connection": CONNECTION, "spec": SPECS["beast"]}
    items = {"for_each": [f"part-{index}" for index in range(size)], "max_active": 500, "after": ["first"]}
    steps = {"first": step, "each": step | items, "last": step | {"after": ["each"]}}
    return system.client.submit_workflow({"name": "bench", "steps": steps})


def _finish(system: StandIn, workflow: Workflow) -> None:
    system.tell_dependents()
    while system.start_jobs():
        system.end_runs()
        system.tell_dependents()
    if workflow.refresh().state != "succeeded":
        raise Failed(f"a workflow with a fan-out is {workflow.state} with nothing left to start")


def _ms_an_item(system: StandIn, size: int) -> float:
    """In this process and in Redis, from the submit to the last step's end."""
    before = time.process_time() + redis_cpu(system.redis)
    _finish(system, _submit(system, size))
    return 1000 * (time.process_time() + redis_cpu(system.redis) - before) / size


def _cancel_and_retry(system: StandIn, size: int) -> None:
    """Every item is made, cancelled, retried, run and gathered."""
    workflow = _submit(system, size)
    system.start_jobs()
    system.end_runs()
    system.tell_dependents()
    _finish(system, workflow.cancel().retry())
