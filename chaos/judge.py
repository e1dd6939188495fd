"""Judges by the evidence. Never by Redis."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from chaos.evidence import ENDINGS, Evidence
from chaos.night import may_start_at, over_a_limit, unfair_shares
from chaos.pace import waits_of_healthy_jobs
from chaos.poison import is_poison
from chaos.scenario import Order, Wait, plans_of
from chaos.workflows import breaches
from jobworker.job import Json
from jobworker.simulators.service import SimulatedRun


@dataclass
class Verdict:
    """Each list names the jobs that it concerns."""

    never_accepted: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    """No ending reached the receiver."""
    wrong_ending: list[str] = field(default_factory=list)
    duplicate_runs: list[str] = field(default_factory=list)
    orphans: list[str] = field(default_factory=list)
    objects_left: list[str] = field(default_factory=list)
    """These are Kubernetes objects."""
    unflagged_runs: list[str] = field(default_factory=list)
    missed_events: list[str] = field(default_factory=list)
    events_out_of_order: list[str] = field(default_factory=list)
    wrong_dead_letters: list[str] = field(default_factory=list)
    shared_event_ids: list[str] = field(default_factory=list)
    changed_event_ids: list[str] = field(default_factory=list)
    over_a_limit: list[str] = field(default_factory=list)
    unfair_shares: list[str] = field(default_factory=list)
    """These are teams."""
    started_early: list[str] = field(default_factory=list)
    unwanted_runs: list[str] = field(default_factory=list)
    missing_runs: list[str] = field(default_factory=list)
    wrong_inputs: list[str] = field(default_factory=list)
    wrong_workflow_events: list[str] = field(default_factory=list)
    slow_to_start: list[str] = field(default_factory=list)
    slow_to_be_polled: list[str] = field(default_factory=list)
    slow_to_be_told: list[str] = field(default_factory=list)

    @property
    def broken(self) -> dict[str, list[str]]:
        return {name: jobs for name, jobs in vars(self).items() if jobs}


def judge(evidence: Evidence, pace: Mapping[Wait, float] | None = None) -> Verdict:
    """`pace` gives the longest that a healthy job may wait, where that is to be judged."""
    verdict = Verdict(never_accepted=[order.name for order in evidence.refused])
    verdict.objects_left = list(evidence.objects_left)
    told, replayed = (
        _first_deliveries(evidence, evidence.events),
        _first_deliveries(evidence, evidence.replayed),
    )
    for job_id, order in evidence.accepted.items():
        _judge_runs(verdict, evidence, job_id, order, told[job_id])
        _judge_events(verdict, evidence.name(job_id, order), order, told[job_id], replayed[job_id])
    # Nothing follows a forgotten job's runs any more. What it did while it was known still counts.
    for job_id, order in evidence.restore.forgotten.items() if evidence.restore else ():
        extra = _extra_runs(order, evidence.runs_of(job_id, order))
        verdict.duplicate_runs += [evidence.name(job_id, order)] * extra
    _judge_ids(verdict, [*evidence.events, *evidence.replayed])
    verdict.over_a_limit, verdict.unfair_shares = list(over_a_limit(evidence)), list(unfair_shares(evidence))
    for workflow_id, workflow in evidence.workflows.items():
        for finding, name in breaches(evidence, workflow_id, workflow):
            getattr(verdict, finding).append(name)
    steps = {event["subject"]: event["data"] for event in evidence.events if "workflow" in event["data"]}
    for job_id, step in steps.items():
        name = f"{step['workflow_name']}/{step['step']}"
        _judge_sequence(verdict, name, told[job_id], {})
        if _last_state(told[job_id]) not in ENDINGS:
            verdict.lost.append(name)
    if pace:
        waits = waits_of_healthy_jobs(evidence)
        slow = {kind: [name for name, wait in waits[kind].items() if wait > pace[kind]] for kind in waits}
        verdict.slow_to_start, verdict.slow_to_be_polled = slow["start"], slow["poll"]
        verdict.slow_to_be_told = slow["telling"]
    return verdict


def _first_deliveries(evidence: Evidence, events: Iterable[Json]) -> defaultdict[str, dict[int, Json]]:
    """Each job's changes by number, in order of arrival, without those that a restore undid."""
    told: defaultdict[str, dict[int, Json]] = defaultdict(dict)
    for event in filter(evidence.stands, events):
        told[event["subject"]].setdefault(event["data"]["sequence"], event)
    return told


def _last_state(told: dict[int, Json]) -> str | None:
    return told[max(told)]["data"]["state"] if told else None


def _judge_runs(
    verdict: Verdict, evidence: Evidence, job_id: str, order: Order, told: dict[int, Json]
) -> None:
    name, runs = evidence.name(job_id, order), evidence.runs_of(job_id, order)
    ending = _last_state(told)
    beyond_reach = evidence.is_beyond_reach(job_id, order)
    flagged = {run.id for run in runs if beyond_reach or run.id in evidence.strays}
    earliest = may_start_at(evidence, order)
    true_endings = {"cancelled"} if earliest == math.inf else _true_endings(order, runs)
    if ending not in ENDINGS:
        verdict.lost.append(name)
    elif ending not in true_endings | (_stops(order) if flagged else set()):
        verdict.wrong_ending.append(name)
    verdict.started_early += [name for run in evidence.made_for(job_id, order) if run.created < earliest]
    verdict.duplicate_runs += [name] * _extra_runs(order, runs)
    verdict.orphans += [name for run in runs if run.ends == math.inf and not beyond_reach]
    outlived = [run for run in runs if run.ends > evidence.ending_told_at.get(job_id, math.inf)]
    if evidence.restore:
        verdict.unflagged_runs += [name for run in outlived if run.id not in flagged]
    else:
        verdict.orphans += [name for run in outlived if run.ends < math.inf]


def _extra_runs(order: Order, runs: Sequence[SimulatedRun]) -> int:
    return len(runs) - min(len(plans_of(order)), len({run.mark for run in runs}))


def _stops(order: Order) -> set[str]:
    return {"cancelled", "timed_out"} if order.is_stopped else set()


def _true_endings(order: Order, runs: Sequence[SimulatedRun]) -> set[str]:
    if not runs or runs[-1].phase == "cancelled":
        return _stops(order)
    if len(runs) < len(plans_of(order)):
        return set()
    return {run.phase for run in runs[len(plans_of(order)) - 1 :]}


def _judge_events(
    verdict: Verdict, name: str, order: Order, told: dict[int, Json], replayed: dict[int, Json]
) -> None:
    _judge_sequence(verdict, name, told, replayed)
    letters = (event for number, event in replayed.items() if number not in told)
    verdict.wrong_dead_letters += [name for event in letters if not is_poison(event, order)]


def _judge_sequence(verdict: Verdict, name: str, told: dict[int, Json], replayed: dict[int, Json]) -> None:
    heard = told | replayed
    verdict.missed_events += [name] * (max(heard, default=0) - len(heard))
    if list(told) != sorted(told):
        verdict.events_out_of_order.append(name)


def _judge_ids(verdict: Verdict, events: Iterable[Json]) -> None:
    """A receiver drops repeats by id, so ids and changes must match one to one, undone changes too."""
    changes, ids = defaultdict(set), defaultdict(set)
    for event in events:
        change = (event["subject"], event["data"]["sequence"], event["type"], event["time"])
        changes[event["id"]].add(change)
        ids[change].add(event["id"])
    verdict.shared_event_ids = [event_id for event_id in changes if len(changes[event_id]) > 1]
    verdict.changed_event_ids = [min(names) for names in ids.values() if len(names) > 1]
