"""What a system used, and what the service saw, over a stretch of time."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.processes import Failed, System
from benchmarks.service import Service


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu: Mapping[str, float]
    """Seconds, by role."""
    polls: int

    def __sub__(self, earlier: "Usage") -> "Usage":
        cpu = {role: used - earlier.cpu.get(role, 0) for role, used in self.cpu.items()}
        return Usage(self.seconds - earlier.seconds, cpu, self.polls - earlier.polls)

    @property
    def polls_a_second(self) -> float:
        return self.polls / self.seconds

    def cpu_seconds(self, role: str | None = None) -> float:
        return self.cpu[role] if role else sum(self.cpu.values())

    def cores(self, role: str | None = None) -> float:
        return self.cpu_seconds(role) / self.seconds

    def ms_a_poll(self, role: str | None = None) -> float:
        return 1000 * self.cpu_seconds(role) / self.polls


def read(system: System, service: Service) -> Usage:
    cpu = system.cpu()
    return Usage(time.monotonic(), cpu, service.counts().polls)


def watch(system: System, service: Service, *, seconds: float, repeats: int) -> Sequence[Usage]:
    """Windows of polling, one after the other."""
    windows, before = [], read(system, service)
    for _ in range(repeats):
        time.sleep(seconds)
        after = read(system, service)
        if after.polls == before.polls:
            raise Failed(f"{type(system).__name__} made no poll in {seconds} s")
        windows.append(after - before)
        before = after
    return windows


def await_polls(system: System, service: Service, runs: int) -> None:
    system.until("a poll of every run", lambda: service.counts().runs_polled >= runs)
