"""Answers "why is nothing starting?" for each connection."""

import re
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jobworker.job import State, moment
from jobworker.store import Store
from jobworker.store.admission import Blockers
from jobworker.store.stats import ConnectionStats, LaneStats, Stats, WorkerStats

Cause = Literal[
    "paused",
    "redis_full",
    "no_worker",
    "not_served",
    "nothing_queued",
    "throttled",
    "calls_failing",
    "jobs_failing",
    "unknown_submits",
    "max_active",
    "limit",
    "scheduler",
    "stranded",
    "delayed",
    "after",
    "starting",
]

# A lane keeps its last problem as text only, and not every service throttles with a 429.
_THROTTLE = re.compile(r"\b429\b|throttl|limit.exceeded|exhausted|quota", re.IGNORECASE)
_ADVICE = {
    "credential": "check the workers' credential",
    "blocked": "the workers are turned away until that is mended",
    None: "check the service, and that the workers can reach it",
}


class Diagnosis(NamedTuple):
    cause: Cause
    sentence: str
    """The cause and its remedy, for a person."""
    about: str | None = None
    """The limit's name for the cause `limit`, and the oldest such job's id for `unknown_submits`."""


_REDIS_FULL = Diagnosis(
    "redis_full",
    "Redis is out of memory, so new jobs are refused and queued ones may not start: "
    "raise its maxmemory, or lower retention in the workers' config and send them SIGHUP.",
)


def diagnose(stats: Stats, store: Store) -> dict[str, Diagnosis]:
    closed = {limit.name for limit in stats.limits if limit.max_active == 0}
    # A full broker also stops workers from consuming, and restarting them would not help.
    full = _REDIS_FULL if stats.workers and store.is_full() else None
    return {
        connection.name: _paused(connection, stats.workers)
        or full
        or unserved(connection.name, stats.workers)
        or _backing_off(connection)
        or _waiting(connection, store.admission.blockers(connection.name), closed)
        for connection in stats.connections
    }


def _paused(connection: ConnectionStats, workers: Sequence[WorkerStats]) -> Diagnosis | None:
    # `resume` refuses a connection that was removed from the config, so it would be no remedy.
    removed = workers and not any(connection.name in worker.connections for worker in workers)
    if removed or not connection.paused:
        return None
    return Diagnosis("paused", f"The connection is paused: run `jobworker resume {connection.name}`.")


def unserved(name: str, workers: Sequence[WorkerStats]) -> Diagnosis | None:
    """Why no worker serves this connection."""
    if not workers:
        return Diagnosis(
            "no_worker", "No worker is alive: run `jobworker worker` with this redis_url and namespace."
        )
    able = [worker for worker in workers if name in worker.connections]
    if not able:
        return Diagnosis(
            "not_served",
            f"No live worker has this connection: add [connections.{name}] to their config, "
            f"and send them SIGHUP. If it was removed for good, run `jobworker forget connection {name}`.",
        )
    if all(worker.problem for worker in able):
        return Diagnosis(
            "no_worker", f"No worker for it is consuming: restart {able[0].name}, since {able[0].problem}."
        )
    return None


def _backing_off(connection: ConnectionStats) -> Diagnosis | None:
    lane = connection.lanes["submit"]
    # With nothing to submit, no call would ever clear an old problem.
    if not lane.problem or not (connection.ready or connection.jobs[State.SUBMITTING]):
        return None
    problem = lane.problem.rstrip(".")
    if lane.blame == "either" and lane.failing and not connection.ready:
        return Diagnosis(
            "calls_failing",
            f"{failing_jobs('Submits', lane)} No other job has been tried since, so the service may be down. "
            "A new job is tried at once.",
        )
    if lane.throttles and _THROTTLE.search(problem):
        return Diagnosis(
            "throttled",
            f"The service is throttling submits until {_hold_end(lane)} ({problem}): "
            "wait, or lower rate_limit or max_active.",
        )
    return Diagnosis(
        "calls_failing",
        f"Submits are failing ({problem}): {_ADVICE[lane.barrier]}; the next try is at {_hold_end(lane)}.",
    )


def _waiting(connection: ConnectionStats, blockers: Blockers, closed: set[str]) -> Diagnosis:
    """`closed` has the limits and connections whose size is 0, where no run's end would help."""
    name = connection.name
    full = connection.max_active is not None and connection.active >= connection.max_active
    if blockers.limit in closed:
        return Diagnosis(
            "limit",
            f"The ready jobs wait for limit {blockers.limit}, whose max_active is 0: "
            f"raise it with `jobworker limit {blockers.limit} N`.",
            blockers.limit,
        )
    if blockers.limit:
        return Diagnosis(
            "limit",
            f"The ready jobs wait for limits, such as {blockers.limit}: wait for a run to end, "
            f"or raise it with `jobworker limit {blockers.limit} N`.",
            blockers.limit,
        )
    if connection.ready > blockers.parked and not full:
        return Diagnosis(
            "starting",
            f"Nothing holds back the ready jobs, whose oldest has waited {connection.oldest_queued:.0f} s: "
            "if that grows, raise rate_limit or add workers.",
        )
    lane = connection.lanes["submit"]
    stuck = any(job.stuck for job in lane.failing_jobs)
    if lane.failing and not full and not (stuck and blockers.unknown):
        outlook = "Other jobs go on" if stuck else "Each backs off by itself, and other jobs go on"
        return Diagnosis(
            "jobs_failing", f"{failing_jobs('Submits', lane)} {outlook}: `jobworker status ID` says more."
        )
    if blockers.unknown and (full or not blockers.parked):
        return Diagnosis(
            "unknown_submits",
            f"Submits whose outcome is unknown hold {blockers.unknown} of {connection.max_active} slots: "
            f"if they do not settle, start with `jobworker status {blockers.oldest_unknown}`, "
            "then attach the run or abandon the job.",
            blockers.oldest_unknown,
        )
    if connection.ready and name in closed:
        return Diagnosis(
            "max_active", f"The connection's max_active is 0: raise it with `jobworker limit {name} N`."
        )
    if connection.ready and full:
        return Diagnosis(
            "max_active",
            f"The connection is at its max_active of {connection.max_active}: "
            f"wait for a run to end, cancel some, or raise it with `jobworker limit {name} N`.",
        )
    if blockers.scheduler:
        return Diagnosis(
            "scheduler",
            f"The ready jobs wait for scheduler {blockers.scheduler} to assign them: "
            "check that it is up and has capacity.",
        )
    if blockers.parked:
        # Only the oldest jobs were asked for their scheduler, so a later one may still have one.
        return Diagnosis(
            "stranded",
            "Some queued jobs are in no queue: unless they wait for a scheduler, "
            "run `jobworker doctor --store`.",
        )
    if connection.jobs[State.SUBMITTING]:
        return Diagnosis(
            "starting",
            "Jobs are being submitted: if they stay so, "
            f"`jobworker list --connection {name} --state submitting` says why.",
        )
    if connection.after:
        return Diagnosis(
            "after",
            f"Queued jobs wait for other jobs to end: `jobworker list --connection {name} --state queued` "
            "says for which.",
        )
    if blockers.next_ready_at:
        return Diagnosis(
            "delayed",
            f"Every queued job waits out a delay or a retry_delay, the first until "
            f"{_time(blockers.next_ready_at)}: wait, or cancel and retry a job to start it now.",
        )
    return Diagnosis(
        "nothing_queued",
        "Nothing is queued: if you expected jobs, check the producer's redis_url and namespace.",
    )


def failing_jobs(calls: str, lane: LaneStats, said: str = "") -> str:
    """A sentence that names the jobs whose calls keep failing. It quotes no error that `said` has."""
    ids = ", ".join(job.id for job in lane.failing_jobs)
    more = ", ..." if lane.failing > len(lane.failing_jobs) else ""
    named = f" ({ids}{more}){quoted(lane.failing_jobs[0].problem, said)}" if ids else ""
    stuck = ", ".join(job.id for job in lane.failing_jobs if job.stuck)
    sentence = f"{calls} are failing for {lane.failing} {'job' if lane.failing == 1 else 'jobs'}{named}."
    return f"{sentence} A person must see to {stuck}." if stuck else sentence


def quoted(problem: str, said: str) -> str:
    """The end of a sentence that gives an error, or refers to it if the reader has just seen it."""
    problem = problem.rstrip(".")
    return ", with an error shown above" if problem in said else f": {problem}"


def _hold_end(lane: LaneStats) -> str:
    return _time(round(1000 * (time.time() + lane.hold)))


def _time(milliseconds: int) -> str:
    return moment(milliseconds).astimezone().isoformat(timespec="seconds")
