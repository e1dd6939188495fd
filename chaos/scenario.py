"""What a seed decides: the jobs, and when each fault strikes."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from jobworker.simulators.server import FAULT_NAMES
from jobworker.simulators.service import FOREVER, Plan

Trial = Literal["storm", "night", "neighbours", "restore", "full"]
Fate = Literal["succeeds", "fails", "fails_once", "is_cancelled", "overruns", "misses_deadline"]
WorkflowFate = Literal[
    "empty", "follows", "unanswered", "retried", "marked", "approved", "cancelled", "rejected"
]
Poison = Literal["poison_create", "poison_poll", "poison_reply", "poison_event"]
Wait = Literal["start", "poll", "telling"]
Sabotage = Literal["lookup", "lease", "cleanup"]

SERVICES = ("beast", "dlc", "databricks", "pipeline", "kubernetes", "shell")
STORM_SERVICES = (*SERVICES, "http")
UNSTOPPABLE = "beast"
WITHOUT_LOOKUP = "databricks"
QUEUE = "jobworker"

SINK_FAULTS = ("sink_down", "sink_slow", "sink_refusing")
REDIS_FAULTS = ("redis_restart", "redis_failover", "redis_full")
FLEET_FAULTS = ("freeze", "clock", "purge", "repeat_messages")
FAULTS = (*FAULT_NAMES, *SINK_FAULTS, *REDIS_FAULTS, *FLEET_FAULTS)

_KILLS = ("kill_worker", "kill_pool_child", "kill_worker", "kill_beat")
_FATES: dict[Fate, int] = {"succeeds": 80, "fails": 4, "fails_once": 4, "is_cancelled": 8, "overruns": 4}

# The night's rules. The teams share a workspace that two connections reach.
WORKSPACE, WORKSPACE_PLACES, CUSTOMER_PLACES = ("databricks", "pipeline"), 20, 1
WEIGHTS = {"early": 1, "late": 3}
_TEAM_JOBS = 150

# The trials after the night, in ticks from their start.
_LENGTH = 30
SNAPSHOT, CRASH, RESTORED = 10, 17, 22
FILLED, RETENTION_LOWERED = 8, 13
# What retention can free in a full Redis: ended jobs with large specs.
_BALLAST_JOBS, BALLAST_BYTES = 60, 30 << 20


@dataclass(frozen=True)
class Order:
    """A job to submit."""

    at: float
    name: str
    service: str
    fate: Fate
    duration: float
    """How long its run lasts, or how long until it is cancelled or overruns."""
    poison: Poison | None = None
    delay: float = 0
    deadline: float | None = None
    padding: int = 0
    """Bytes to add to its spec."""
    team: str | None = None
    customer: str | None = None
    after: tuple[str, ...] = ()
    """The names of earlier orders."""
    when: Literal["succeeded", "ended"] = "succeeded"

    @property
    def labels(self) -> dict[str, str]:
        shared = {"team": self.team, "cluster": "shared"} if self.team else {}
        return shared | ({"customer": self.customer} if self.customer else {})

    @property
    def is_stopped(self) -> bool:
        return self.fate in ("is_cancelled", "overruns", "misses_deadline")

    @property
    def cancel_after(self) -> float:
        """Cubed, so that many cancels come while the run is being submitted."""
        return self.duration**3 / 25


def plans_of(order: Order) -> list[Plan]:
    """One for each run that the job may pay for."""
    good, bad = Plan(duration=order.duration), Plan("failed", duration=order.duration)
    match order.fate:
        case "succeeds":
            return [good]
        case "fails":
            return [bad]
        case "fails_once":
            return [bad, good]
        case _:
            return [Plan(duration=2 * order.duration if order.service == UNSTOPPABLE else FOREVER)]


@dataclass(frozen=True)
class WorkflowOrder:
    """A workflow to submit."""

    at: float
    name: str
    fate: WorkflowFate
    durations: tuple[float, ...]
    """How long each item of its fan-out runs. They differ, so that the items end out of order."""
    after: str | None = None
    """The name of an earlier workflow."""


@dataclass(frozen=True)
class Strike:
    at: float
    fault: str
    variant: int
    """Picks the target. A fault's strikes count up, so that they go round its targets."""


@dataclass(frozen=True)
class Scenario:
    """One trial. The storm opens with a calm, with lone kills whose effect on polls can be timed."""

    trial: Trial = "storm"
    seed: int = 1
    jobs: int = 10_000
    kills: int = 100
    rounds: int = 2 * len(STORM_SERVICES)
    """How often each fault of a service strikes. The others strike a third as often."""
    tick: float = 1.0
    faults: Sequence[str] = FAULTS
    plain: bool = False
    sabotage: Sabotage | None = None

    @property
    def services(self) -> Sequence[str]:
        return STORM_SERVICES if self.trial == "storm" else SERVICES

    @property
    def lease(self) -> float:
        return 4 * self.tick

    @property
    def poll_bound(self) -> float:
        return self.lease + 3 * self.tick

    @property
    def keep_finished(self) -> float:
        """An object's name guards against a second run, so it must outlast whatever Redis forgets."""
        return (2 * RESTORED if self.trial == "restore" else 20) * self.tick

    @property
    def pace(self) -> dict[Wait, float] | None:
        """The longest waits of a healthy job beside poison: four ticks more than its config makes it wait."""
        if self.trial != "neighbours":
            return None
        return {"start": 5 * self.tick, "poll": 6 * self.tick, "telling": 7 * self.tick}

    @property
    def length(self) -> float:
        """For how long jobs arrive."""
        return self.calm + self.storm if self.trial in ("storm", "night") else _LENGTH * self.tick

    @property
    def calm_kills(self) -> int:
        return min(self.kills, 1 + self.kills // 20) if self.trial == "storm" else 0

    @property
    def calm(self) -> float:
        return self._calm_kill_at(self.calm_kills) if self.calm_kills else 0

    @property
    def storm(self) -> float:
        return max(1.25 * self.kills, 20) * self.tick

    def orders(self) -> list[Order]:
        dice = random.Random(f"orders {self.seed}")
        fates = dice.choices(list(_FATES), list(_FATES.values()), k=self.jobs)
        gap = self.length / self.jobs
        orders = [
            Order(
                number * gap,
                f"job-{number}",
                dice.choice(self.services),
                fate,
                dice.uniform(0, 5) * self.tick,
            )
            for number, fate in enumerate(fates)
        ]
        match self.trial:
            case "night":
                orders = [*self._entangled(orders, dice), *self._orders_of_the_teams(dice)]
            case "neighbours":
                orders += self._poison_orders(dice)
            case "restore":
                orders += self._orders_queued_at_the_snapshot(dice)
            case "full":
                ballast = Order(
                    0, "", "beast", "is_cancelled", 0, delay=3600, padding=BALLAST_BYTES // _BALLAST_JOBS
                )
                orders += [replace(ballast, name=f"ballast-{number}") for number in range(_BALLAST_JOBS)]
        return orders

    def workflows(self) -> list[WorkflowOrder]:
        """The night has each fate in turn. They are long, so all arrive in its first half."""
        if self.trial != "night":
            return []
        dice, fates = random.Random(f"workflows {self.seed}"), get_args(WorkflowFate)
        count = len(fates) * (1 + self.jobs // 500)
        orders: list[WorkflowOrder] = []
        for number in range(count):
            fate, at = fates[number % len(fates)], number / count * self.length / 2
            items = 0 if fate == "empty" else dice.randint(3, 6)
            durations = tuple(dice.uniform(0, 3) * self.tick for _ in range(items))
            after = orders[-1].name if fate == "follows" else None
            orders.append(WorkflowOrder(at, f"{fate}-{number}", fate, durations, after))
        return orders

    def strikes(self) -> list[Strike]:
        match self.trial:
            case "neighbours":
                return []
            case "restore":
                return [Strike(SNAPSHOT * self.tick, "redis_restore", 0)]
            case "full":
                return [Strike(FILLED * self.tick, "redis_stays_full", 0)]
        dice = random.Random(f"strikes {self.seed}")
        strikes = [Strike(self._calm_kill_at(n), "kill_poller", n) for n in range(self.calm_kills)]

        def spread(faults: Sequence[str]) -> None:
            for number, fault in enumerate(faults):
                share = (number + dice.random()) / len(faults)
                strikes.append(Strike(self.calm + 0.9 * share * self.storm, fault, number))

        spread([_KILLS[number % len(_KILLS)] for number in range(self.kills - self.calm_kills)])
        for fault in self.faults:
            if fault == "redis_failover" and self.trial == "night":
                continue  # A claim that Redis forgets is a run that no limit counts.
            spread([fault] * (self.rounds if fault in FAULT_NAMES else (self.rounds + 2) // 3))
        return sorted(strikes, key=lambda strike: strike.at)

    def _entangled(self, orders: list[Order], dice: random.Random) -> Iterator[Order]:
        """Half of the jobs belong to a customer, and half run after up to three of the jobs just before."""
        for number, order in enumerate(orders):
            if dice.random() < 0.5:
                order = replace(order, customer=f"customer-{dice.randrange(1 + self.jobs // 10)}")
            if number and dice.random() < 0.5:
                upstream = dice.choices(orders[max(number - 50, 0) : number], k=dice.randint(1, 3))
                order = replace(order, after=tuple(dict.fromkeys(each.name for each in upstream)))
            yield replace(order, when="ended") if order.after and dice.random() < 0.3 else order

    def _orders_of_the_teams(self, dice: random.Random) -> Iterator[Order]:
        """One team's jobs are all in before the other's first. A fifth are under both limits."""
        for arrival, team in enumerate(WEIGHTS):
            for number in range(_TEAM_JOBS):
                yield Order(
                    arrival * self.tick,
                    f"{team}-{number}-team",
                    dice.choice(WORKSPACE),
                    "succeeds",
                    dice.uniform(0, 3) * self.tick,
                    team=team,
                    customer=None if number % 5 else f"customer-{dice.randrange(1 + self.jobs // 10)}",
                )

    def _poison_orders(self, dice: random.Random) -> Iterator[Order]:
        """For each service, at least twice as many failing jobs as a connection's back-off has probes."""
        counts: dict[Poison, int] = {
            "poison_create": 16,
            "poison_poll": max(16, self.jobs // 10),
            "poison_reply": 4,
            "poison_event": 2,
        }
        for service in SERVICES:
            for poison, count in counts.items():
                for number in range(count):
                    at, duration = dice.uniform(0, self.length / 2), dice.uniform(0, 5) * self.tick
                    # The number stands in the middle, so that no name is a part of another.
                    yield Order(at, f"{poison}-{number}-{service}", service, "succeeds", duration, poison)

    def _orders_queued_at_the_snapshot(self, dice: random.Random) -> Iterator[Order]:
        """They start between the snapshot and the crash. Half pass their deadline while Redis is down."""
        tick = self.tick
        for service in SERVICES:
            for number in range(max(2, self.jobs // 100)):
                at = dice.uniform(SNAPSHOT - 3, SNAPSHOT - 1) * tick
                queued = Order(
                    at, f"queued-{number}-{service}", service, "succeeds", 15 * tick, delay=4 * tick
                )
                yield queued
                deadline = (RESTORED - SNAPSHOT) * tick
                yield replace(
                    queued, name=f"late-{number}-{service}", fate="misses_deadline", deadline=deadline
                )

    def _calm_kill_at(self, number: int) -> float:
        return 4 * self.tick + number * (self.poll_bound + 2 * self.tick)
