"""Holds what jobworker says against what the services and the receiver counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from jobworker.client import Job
from jobworker.demo.script import Part
from jobworker.job import Json, State
from jobworker.simulators.service import ServiceSimulator, SimulatedRun
from jobworker.simulators.webhook import WebhookReceiver

Told = list[tuple[int, str]]


@dataclass(frozen=True)
class Verdict:
    figures: list[str]
    disagreements: list[str]


def judge(
    cast: Sequence[tuple[Part, Job]], services: Mapping[str, ServiceSimulator], receiver: WebhookReceiver
) -> Verdict:
    with receiver.lock:
        events, calls = list(receiver.events), len(receiver.batches)
    told = _first_deliveries(events)
    made = {job.id: [(change.sequence, str(change.state)) for change in job.history()] for _, job in cast}
    states = Counter(job.state for _, job in cast)
    runs = {kind: len(service.runs) for kind, service in services.items()}
    attempts = sum(job.attempt for _, job in cast)
    changes, distinct = (sum(map(len, by_job.values())) for by_job in (made, told))

    disagreements = [
        f"{job.connection} {job.name}: {problem}"
        for part, job in cast
        for problem in _problems(
            part, job, services[job.connection].runs_named(part.name), made[job.id], told[job.id]
        )
    ]
    if sum(runs.values()) != attempts:
        disagreements.append(f"{attempts} attempts made {sum(runs.values())} runs")
    if distinct != changes:
        disagreements.append(f"{changes} changes made {distinct} events")

    by_state = ", ".join(f"{states[state]} {state}" for state in State if states[state])
    by_service = ", ".join(f"{count} on {kind}" for kind, count in runs.items())
    figures = [
        f"Jobs:   {len(cast)} ({by_state}), with {attempts} attempts and {changes} changes",
        f"Runs:   {sum(runs.values())} counted by the services ({by_service})",
        f"Events: {distinct} counted by the receiver in {calls} calls ({len(events) - distinct} repeats)",
    ]
    return Verdict(figures, disagreements)


def _first_deliveries(events: Iterable[Json]) -> defaultdict[str, Told]:
    told: defaultdict[str, Told] = defaultdict(list)
    for event in events:
        if (change := (event["data"]["sequence"], event["data"]["state"])) not in told[event["subject"]]:
            told[event["subject"]].append(change)
    return told


def _problems(part: Part, job: Job, runs: Sequence[SimulatedRun], made: Told, told: Told) -> Iterator[str]:
    if job.state != part.ends:
        yield f"it is {job.state}, not {part.ends} ({job.error or job.stalled_reason or 'no error'})"
    if len(runs) != len(part.plans):
        yield f"the service counted {len(runs)} runs, and should have {len(part.plans)}"
    elif runs[-1].phase != job.state:
        yield f"it is {job.state}, but its run is {runs[-1].phase}"
    if job.state == State.FAILED and part.plans[-1].cause not in (job.error or ""):
        yield f"its error lacks the run's cause: {job.error}"
    if told != made:
        yield f"its changes were {made}, but the receiver was told {told}"
