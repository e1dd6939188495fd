"""What a seed decides: the jobs, and when each fault strikes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jobworker.simulators.server import FAULT_NAMES

Fate = Literal["succeeds", "fails", "fails_once", "is_cancelled", "overruns"]
Sabotage = Literal["lookup", "lease"]

SERVICES = ("beast", "dlc", "databricks", "pipeline")
UNSTOPPABLE = "beast"
QUEUE = "jobworker"

SINK_FAULTS = ("sink_down", "sink_slow", "sink_refusing")
REDIS_FAULTS = ("redis_restart", "redis_failover", "redis_full")
FLEET_FAULTS = ("freeze", "clock", "purge", "repeat_messages")
FAULTS = (*FAULT_NAMES, *SINK_FAULTS, *REDIS_FAULTS, *FLEET_FAULTS)

_KILLS = ("kill_worker", "kill_pool_child", "kill_worker", "kill_beat")
_FATES: dict[Fate, int] = {"succeeds": 80, "fails": 4, "fails_once": 4, "is_cancelled": 8, "overruns": 4}


@dataclass(frozen=True)
class Order:
    """A job to submit."""

    at: float
    name: str
    service: str
    fate: Fate
    duration: float
    """How long its run lasts, or how long until it is cancelled or overruns."""


@dataclass(frozen=True)
class Strike:
    at: float
    fault: str
    variant: int
    """Picks the target. A fault's strikes count up, so that they go round its targets."""


@dataclass(frozen=True)
class Scenario:
    """First a calm, with lone kills whose effect on polls can be timed. Then a storm of everything."""

    seed: int = 1
    jobs: int = 10_000
    kills: int = 100
    rounds: int = 8
    """How often each fault of a service strikes. The others strike half as often."""
    tick: float = 1.0
    faults: Sequence[str] = FAULTS
    plain: bool = False
    sabotage: Sabotage | None = None

    @property
    def lease(self) -> float:
        return 4 * self.tick

    @property
    def poll_bound(self) -> float:
        return self.lease + 3 * self.tick

    @property
    def calm_kills(self) -> int:
        return min(self.kills, 1 + self.kills // 20)

    @property
    def calm(self) -> float:
        return self._calm_kill_at(self.calm_kills) if self.kills else 0

    @property
    def storm(self) -> float:
        return max(1.25 * self.kills, 20) * self.tick

    def orders(self) -> list[Order]:
        dice = random.Random(f"orders {self.seed}")
        fates = dice.choices(list(_FATES), list(_FATES.values()), k=self.jobs)
        gap = (self.calm + self.storm) / self.jobs
        return [
            Order(number * gap, f"job-{number}", dice.choice(SERVICES), fate, dice.uniform(0, 5) * self.tick)
            for number, fate in enumerate(fates)
        ]

    def strikes(self) -> list[Strike]:
        dice = random.Random(f"strikes {self.seed}")
        strikes = [Strike(self._calm_kill_at(n), "kill_poller", n) for n in range(self.calm_kills)]

        def spread(faults: Sequence[str]) -> None:
            for number, fault in enumerate(faults):
                share = (number + dice.random()) / len(faults)
                strikes.append(Strike(self.calm + 0.9 * share * self.storm, fault, number))

        spread([_KILLS[number % len(_KILLS)] for number in range(self.kills - self.calm_kills)])
        for fault in self.faults:
            spread([fault] * (self.rounds if fault in FAULT_NAMES else (self.rounds + 1) // 2))
        return sorted(strikes, key=lambda strike: strike.at)

    def _calm_kill_at(self, number: int) -> float:
        return 4 * self.tick + number * (self.poll_bound + 2 * self.tick)
