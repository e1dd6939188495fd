"""Judges a workflow by its commands' journal and by the receiver's events."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chaos.evidence import Evidence
from chaos.night import over_capacity
from chaos.scenario import WorkflowFate, WorkflowOrder
from chaos.steps import COUNTED, ITEMS_AT_ONCE, MARKED, POKES, failures_of, input_of
from jobworker.simulators.service import SimulatedRun

EVENTS: dict[WorkflowFate, list[str]] = {
    "approved": ["succeeded"],
    "follows": ["succeeded"],
    "retried": ["failed", "succeeded"],
    "marked": ["failed", "succeeded"],
    "cancelled": ["cancelled"],
    "rejected": ["cancelled"],
    "unanswered": ["late", "failed"],
    "empty": ["succeeded"],
}

Runs = Mapping[str, Sequence[SimulatedRun]]
Breach = tuple[str, str]
"""A finding of the verdict, and the step that it concerns."""


@dataclass(frozen=True)
class Due:
    """The runs that a step or an item is to have."""

    count: int = 1
    given: Any = ""
    may_be_cut: bool = False
    """A cancel or a deadline may come before it has had them all."""


def breaches(evidence: Evidence, workflow_id: str, order: WorkflowOrder) -> Iterator[Breach]:
    runs, stages = evidence.runs_under(order), due_stages(order)
    for finding, step in (
        *_wrong_runs(runs, {step: due for stage in stages for step, due in stage.items()}),
        *_wrong_times(evidence, workflow_id, order, runs, stages),
    ):
        yield finding, f"{order.name}/{step}"
    events = {event["id"]: event["type"] for event in evidence.events if event["subject"] == workflow_id}
    if (told := [kind.removeprefix("jobworker.workflow.") for kind in events.values()]) != EVENTS[order.fate]:
        yield "wrong_workflow_events", f"{order.name} ({', '.join(told) or 'none'})"


def due_stages(order: WorkflowOrder) -> list[dict[str, Due]]:
    """What must run, in order. Nothing else may."""
    fate, indexes = order.fate, range(len(order.durations))
    timed, stopped = fate == "unanswered", fate in ("unanswered", "cancelled")
    items = {f"load[{n}]": Due(1 + failures_of(order, n), input_of(order, n), stopped) for n in indexes}
    stages = [{"wait": Due(POKES, may_be_cut=timed)}, {"list": Due(may_be_cut=timed)}, items]
    if fate != "cancelled":
        stages.append({"total": Due(1, [{"loaded": input_of(order, n)} for n in indexes], timed)})
    if EVENTS[fate][-1] == "succeeded":
        stages.append({"publish": Due(given=MARKED if fate == "marked" else COUNTED)})
    # The first pass of these fails, which sounds the alarm and is cleaned up too.
    twice = fate in ("retried", "marked")
    return [*stages, {"clean": Due(1 + twice), **({"alarm": Due()} if twice else {})}]


def _wrong_runs(runs: Runs, dues: Mapping[str, Due]) -> Iterator[Breach]:
    yield from (("unwanted_runs", step) for step in runs if step not in dues)
    for step, due in dues.items():
        own = runs.get(step, ())
        if len(own) > min(due.count, len({run.mark for run in own})):
            yield "duplicate_runs", step
        elif len(own) < due.count and not due.may_be_cut:
            yield "missing_runs", step
        read = str if isinstance(due.given, str) else _from_json
        if any(read(run.body["input"]) != due.given for run in own):
            yield "wrong_inputs", step


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _wrong_times(
    evidence: Evidence,
    workflow_id: str,
    order: WorkflowOrder,
    runs: Runs,
    stages: Sequence[Mapping[str, Due]],
) -> Iterator[Breach]:
    before = (evidence.runs_under(each) for each in evidence.workflows.values() if each.name == order.after)
    ready = max((run.ends for each in before for own in each.values() for run in own), default=-math.inf)
    for stage in stages:
        present = {step: runs[step] for step in stage if step in runs and step != "alarm"}
        # The first of two clean-ups rightly comes before the steps that were retried.
        starts = {step: own[-1 if step == "clean" else 0].created for step, own in present.items()}
        yield from (("started_early", step) for step, start in starts.items() if start < ready)
        ready = max([ready, *(run.ends for own in present.values() for run in own)])

    approved_at = evidence.approved_at.get(workflow_id, math.inf)
    if any("publish" in stage for stage in stages):
        yield from (
            ("started_early", "publish") for run in runs.get("publish", ()) if run.created < approved_at
        )

    items = [(run.created, run.ends, step) for step in runs if step.startswith("load") for run in runs[step]]
    yield from (("over_a_limit", step) for step in over_capacity(items, ITEMS_AT_ONCE))

    arrivals: dict[str, float] = {}
    for event, arrival in zip(evidence.events, evidence.arrivals, strict=False):
        if event["subject"] == workflow_id:
            arrivals.setdefault(event["id"], arrival)
    told_at = max(arrivals.values()) if len(arrivals) >= len(EVENTS[order.fate]) else math.inf
    yield from (("orphans", step) for step, own in runs.items() for run in own if run.ends >= told_at)
