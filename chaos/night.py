"""Judges limits, shares and dependencies by the services' records of their runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from chaos.evidence import Evidence
from chaos.scenario import CUSTOMER_PLACES, WEIGHTS, WORKSPACE_PLACES, Order

# Faults hold a job's place for longer than its run, and they hit the teams at random.
SHARE_TOLERANCE = 0.15


def over_a_limit(evidence: Evidence) -> Iterator[str]:
    """The jobs whose runs began while a bucket of theirs was full."""
    buckets = defaultdict(list)
    for job_id, order in evidence.accepted.items():
        for run in evidence.runs_of(job_id, order):
            for bucket in _buckets_of(order):
                buckets[bucket].append((run.created, run.ends, evidence.name(job_id, order)))
    for (_, places), runs in buckets.items():
        yield from over_capacity(runs, places)


def over_capacity(runs: Iterable[tuple[float, float, str]], places: int) -> Iterator[str]:
    """Each run is its start, its end and a name."""
    endings: list[float] = []
    for began, ends, name in sorted(runs):
        endings = [*(end for end in endings if end > began), ends]
        if len(endings) > places:
            yield name


def _buckets_of(order: Order) -> Iterator[tuple[str, int]]:
    if order.team:
        yield "workspace", WORKSPACE_PLACES
    if order.customer:
        yield order.customer, CUSTOMER_PLACES


def parts_of_the_starts(evidence: Evidence) -> dict[str, float]:
    """Each team's part of the runs that began while every team had jobs waiting on that connection.

    While faults hold one connection, a team can run out of jobs on the other, and rightly loses its part.
    """
    jobs = {job_id: order for job_id, order in evidence.accepted.items() if order.team}
    all_in = max((evidence.accepted_at[job_id] for job_id in jobs), default=0)
    starts: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for job_id, order in jobs.items():
        for run in evidence.runs_of(job_id, order):
            starts[order.service][str(order.team)].append(run.created)
    counts: Counter[str] = Counter()
    for by_team in starts.values():
        # A team's last fifth may be the jobs that wait for their customer's place.
        first_done = min(sorted(times)[len(times) * 4 // 5] for times in by_team.values())
        counts.update(
            {team: sum(all_in < at <= first_done for at in times) for team, times in by_team.items()}
        )
    return {team: count / max(counts.total(), 1) for team, count in counts.items()}


def due_part(team: str) -> float:
    return WEIGHTS[team] / sum(WEIGHTS.values())


def unfair_shares(evidence: Evidence) -> Iterator[str]:
    for team, part in parts_of_the_starts(evidence).items():
        if abs(part - due_part(team)) > SHARE_TOLERANCE:
            yield team


def may_start_at(evidence: Evidence, order: Order) -> float:
    """When the last run that it needs ended. Infinite if it may never start."""
    moment = -math.inf
    for name in order.after:
        runs = evidence.runs_named(name)
        if order.when == "succeeded" and not (runs and runs[-1].phase == "succeeded"):
            return math.inf
        moment = max([moment, *(run.ends for run in runs)])
    return moment
