"""Judges by the services' and the receiver's records, and the ids that `submit` returned. Never by Redis."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from chaos.scenario import Order
from chaos.world import plans_of
from jobworker.job import Json
from jobworker.simulators.server import Request
from jobworker.simulators.service import ServiceSimulator, SimulatedRun

ENDINGS = ("succeeded", "failed", "cancelled", "timed_out")


@dataclass
class Verdict:
    """Each list names the jobs that it concerns."""

    lost: list[str] = field(default_factory=list)
    """No ending reached the receiver."""
    wrong_ending: list[str] = field(default_factory=list)
    duplicate_runs: list[str] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)
    missed_events: list[str] = field(default_factory=list)
    events_out_of_order: list[str] = field(default_factory=list)

    @property
    def broken(self) -> dict[str, list[str]]:
        return {name: jobs for name, jobs in vars(self).items() if jobs}


def judge(
    accepted: Mapping[str, Order], services: Iterable[ServiceSimulator], events: Sequence[Json]
) -> Verdict:
    runs: defaultdict[str, list[SimulatedRun]] = defaultdict(list)
    for service in services:
        for run in list(service.runs.values()):
            if getattr(run, "started", True):  # a pipeline costs nothing until it is started
                runs[run.name].append(run)
    told: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for event in events:
        told[event["subject"]].setdefault(event["data"]["sequence"], event["data"]["state"])

    verdict = Verdict()
    for job_id, order in accepted.items():
        own, numbers, name = runs[order.name], list(told[job_id]), f"{order.name} ({order.service}, {job_id})"
        ending = told[job_id].get(max(numbers, default=0))
        if ending not in ENDINGS:
            verdict.lost.append(name)
        elif ending not in _true_endings(order, own):
            verdict.wrong_ending.append(name)
        verdict.duplicate_runs += [name] * max(
            len(own) - len(plans_of(order)), len(own) - len({r.mark for r in own})
        )
        verdict.orphans += [name for run in own if run.ends == math.inf]
        verdict.missed_events += [name] * (max(numbers, default=0) - len(numbers))
        if numbers != sorted(numbers):
            verdict.events_out_of_order.append(name)
    return verdict


def _true_endings(order: Order, runs: Sequence[SimulatedRun]) -> set[str]:
    stopped = {"cancelled", "timed_out"} if order.fate in ("is_cancelled", "overruns") else set()
    if not runs or runs[-1].phase == "cancelled":
        return stopped
    if len(runs) < len(plans_of(order)):
        return set()
    return {run.phase for run in runs[len(plans_of(order)) - 1 :]}


def longest_wait_for_a_poll(services: Iterable[ServiceSimulator], kill: float) -> tuple[float, int]:
    """Over the runs that were last seen alive before the kill. Also gives how many those were."""
    waits = []
    for service in services:
        polls: defaultdict[str, list[float]] = defaultdict(list)
        for call in sorted(service.calls, key=lambda call: call.time):
            for run_id in _runs_asked_about(call):
                polls[run_id].append(call.time)
        for run_id, times in polls.items():
            after = bisect(times, kill)
            if not after or run_id not in service.runs:
                continue
            had_left = service.runs[run_id].ends - times[after - 1]
            if had_left > 0 and after < len(times):
                waits.append(times[after] - kill)
            elif had_left > 1:  # a call is stamped before it is answered, so a last one may have seen the end
                waits.append(math.inf)
    return max(waits, default=0), len(waits)


def _runs_asked_about(call: Request) -> list[str]:
    if call.kind == "status":
        return [call.query.get("run_id") or call.path.rpartition("/")[2]]
    if call.kind == "list":
        return list(call.json()["PipelineRuns"]) if call.body else call.query.get("JobIds", "").split(",")
    return []
