"""Runs workflows on one system, checks that each step ran, and notes what that took."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.effort import Effort
from benchmarks.figures import Figure
from benchmarks.orchestrators.apps.work import FULL, QUICK, WARM_UP, Workflow
from benchmarks.orchestrators.base import Orchestrator
from benchmarks.processes import Failed
from benchmarks.report import number

_GLANCE = 0.5
_BUSY = 0.5  # cores


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: dict[str, float]
    """Seconds, by role."""
    memory: dict[str, int]
    """Bytes by role, when their sum was highest."""


class Figures(NamedTuple):
    chain: Figure
    fan_out: Figure
    chain_cpu: Figure
    fan_out_cpu: Figure
    memory: Figure


def try_out(name: str, system: Orchestrator, effort: Effort) -> Figures:
    workflows = QUICK if effort.quick else FULL
    with system:
        cost_of(system, WARM_UP)
        repeats = range(1 if system.slow else effort.repeats)
        rounds = [[cost_of(system, workflow) for workflow in workflows] for _ in repeats]
    times, cpu = [], []
    for workflow, costs in zip(workflows, zip(*rounds, strict=True), strict=True):
        label, scale = f"{name}: {describe(workflow)}", 1000 / workflow.steps
        times.append(Figure(label, "s", [cost.seconds for cost in costs]))
        cpu.append(_sum_of_roles(f"{label}, CPU a step", "ms", [cost.cpu for cost in costs], scale))
    peaks = [_highest([cost.memory for cost in costs]) for costs in rounds]
    return Figures(*times, *cpu, _sum_of_roles(f"{name}: peak memory", "MiB", peaks, 2**-20))


def describe(workflow: Workflow) -> str:
    return f"a {workflow.shape.replace('_', '-')} of {workflow.steps}"


def cost_of(system: Orchestrator, workflow: Workflow) -> Cost:
    system.ledger.write_text("")
    before = system.cpu()
    with _memory_readings(system) as readings:
        began = time.thread_time()
        seconds = system.run(workflow)
        submitting = time.thread_time() - began
        after = _cpu_once_quiet(system)
    check_ledger(workflow, system.ledger.read_text())
    cpu = {role: used - before[role] for role, used in after.items()}
    cpu["caller"] = cpu.get("caller", 0) + submitting
    return Cost(seconds, cpu, _highest(readings))


def check_ledger(workflow: Workflow, ledger: str) -> None:
    ran = [int(line) for line in ledger.split()]
    if (ran if workflow.shape == "chain" else sorted(ran)) != list(range(workflow.steps)):
        raise Failed(f"{describe(workflow)} did not run each step once and in its turn. It ran {ran}")


def _cpu_once_quiet(system: Orchestrator) -> dict[str, float]:
    """A system may put work off until after the end, such as writing its history."""
    latest = system.cpu()

    def is_quiet() -> bool:
        nonlocal latest
        time.sleep(_GLANCE)
        earlier, latest = latest, system.cpu()
        # A reading that falls has missed a process that was just ending.
        return 0 <= sum(latest.values()) - sum(earlier.values()) < _BUSY * _GLANCE

    system.until("the work to stop", is_quiet, glance=0)
    return latest


@contextmanager
def _memory_readings(system: Orchestrator) -> Iterator[list[dict[str, int]]]:
    readings, done = [], threading.Event()

    def read() -> None:
        while not done.wait(_GLANCE):
            readings.append(system.proportional_memory())

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield readings
    finally:
        done.set()
        reader.join()
    readings.append(system.proportional_memory())


def _highest(readings: Sequence[dict[str, int]]) -> dict[str, int]:
    return max(readings, key=lambda reading: sum(reading.values()))


def _sum_of_roles(label: str, unit: str, repeats: Sequence[Mapping[str, float]], scale: float) -> Figure:
    """Its note has the parts of the median repeat."""
    middle = sorted(repeats, key=lambda parts: sum(parts.values()))[len(repeats) // 2]
    note = ", ".join(f"{role} {number(scale * part)}" for role, part in middle.items())
    return Figure(label, unit, [scale * sum(parts.values()) for parts in repeats], note=note)
