"""The judge finds each breach of a workflow."""

import json
import math
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from chaos.evidence import Evidence
from chaos.judge import judge
from chaos.scenario import WorkflowOrder
from jobworker.simulators.service import Plan, SimulatedRun
from tests.chaos.test_judge import event

PARTS = ["night-part-0", "night-part-1", "night-part-2"]


def gathered(parts):
    return json.dumps([{"loaded": part} for part in parts])


# For each step: its input, and the second in which each of its runs began. Every run takes a second.
UNTIL_THE_LIST = {"wait": ("", [0, 1, 2]), "list": ("", [3])}
UNTIL_THE_QUESTION = UNTIL_THE_LIST | {
    "load[0]": (PARTS[0], [4]),
    "load[1]": (PARTS[1], [4, 5]),
    "load[2]": (PARTS[2], [5]),
    "total": (gathered(PARTS), [10]),
}
CLEAN = {"clean": ("", [20])}
APPROVED = UNTIL_THE_QUESTION | {"publish": ("counted", [15])} | CLEAN
RECOVERED = APPROVED | {"alarm": ("", [7]), "clean": ("", [8, 20])}
GOOD = {
    "approved": (APPROVED, ["succeeded"]),
    "retried": (RECOVERED | {"load[1]": (PARTS[1], [4, 5, 9])}, ["failed", "succeeded"]),
    "marked": (RECOVERED | {"publish": ("marked", [15])}, ["failed", "succeeded"]),
    "rejected": (UNTIL_THE_QUESTION | CLEAN, ["cancelled"]),
    "unanswered": (UNTIL_THE_QUESTION | CLEAN, ["late", "failed"]),
    "cancelled": (UNTIL_THE_LIST | {"load[0]": (PARTS[0], [4])} | CLEAN, ["cancelled"]),
}


def runs_of(workflow, steps):
    marks = map(str, count())
    return [
        SimulatedRun("", f"{workflow}/{step}", next(marks), {"input": given}, Plan(duration=1), start)
        for step, (given, starts) in steps.items()
        for start in starts
    ]


def evidence_of(fate, changes=None, told=None):
    steps, endings = GOOD[fate]
    service = SimpleNamespace(runs=dict(enumerate(runs_of("night", steps | (changes or {})))))
    events = [
        event(number, word) | {"type": f"jobworker.workflow.{word}"}
        for number, word in enumerate(endings if told is None else told, 1)
    ]
    order = WorkflowOrder(0, "night", fate, (1, 1, 1))
    return Evidence(
        {}, [service], events, [30] * len(events), workflows={"id": order}, approved_at={"id": 14}
    )


@pytest.mark.parametrize("fate", GOOD)
def test_a_workflow_that_meets_its_fate_breaks_nothing(fate):
    assert judge(evidence_of(fate)).broken == {}


@pytest.mark.parametrize(
    ("fate", "step", "given", "starts", "finding"),
    [
        ("approved", "load[0]", PARTS[0], [4, 7], "duplicate_runs"),
        ("approved", "load[0]", PARTS[0], [], "missing_runs"),
        ("approved", "load[0]", PARTS[2], [4], "wrong_inputs"),
        ("approved", "load[3]", PARTS[0], [7], "unwanted_runs"),
        ("approved", "load[2]", PARTS[2], [4.5], "over_a_limit"),
        ("approved", "total", gathered(PARTS[::-1]), [10], "wrong_inputs"),
        ("approved", "total", gathered(PARTS)[:-1], [10], "wrong_inputs"),
        ("approved", "total", gathered(PARTS), [5.5], "started_early"),
        ("approved", "wait", "", [0], "missing_runs"),
        ("approved", "list", "", [1.5], "started_early"),
        ("approved", "branch", "", [12], "unwanted_runs"),
        ("approved", "alarm", "", [17], "unwanted_runs"),
        ("approved", "publish", "counted", [13], "started_early"),
        ("approved", "clean", "", [15.5], "started_early"),
        ("approved", "clean", "", [29.5], "orphans"),
        ("rejected", "publish", "counted", [15], "unwanted_runs"),
        ("unanswered", "publish", "counted", [15], "unwanted_runs"),
        ("unanswered", "clean", "", [], "missing_runs"),
        ("cancelled", "clean", "", [], "missing_runs"),
        ("cancelled", "total", "[]", [10], "unwanted_runs"),
        ("retried", "load[0]", PARTS[0], [4, 9], "duplicate_runs"),
        ("retried", "clean", "", [20], "missing_runs"),
        ("retried", "alarm", "", [], "missing_runs"),
        ("marked", "total", gathered(PARTS), [10, 12], "duplicate_runs"),
        ("marked", "publish", "counted", [15], "wrong_inputs"),
    ],
)
def test_each_breach_of_a_step_is_named(fate, step, given, starts, finding):
    assert judge(evidence_of(fate, {step: (given, starts)})).broken == {finding: [f"night/{step}"]}


def test_two_runs_of_one_attempt_do_not_pass_for_a_retry():
    evidence = evidence_of("approved")
    first, second = evidence.runs_named("night/load[1]")
    second.mark = first.mark

    assert judge(evidence).broken == {"duplicate_runs": ["night/load[1]"]}


def test_an_item_that_a_cancel_missed_is_an_orphan():
    evidence = evidence_of("cancelled")
    evidence.runs_named("night/load[0]")[0].plan = Plan(duration=math.inf)

    assert judge(evidence).broken["orphans"] == ["night/load[0]"]


@pytest.mark.parametrize(
    ("fate", "told"),
    [
        ("approved", []),
        ("approved", ["succeeded", "succeeded"]),
        ("approved", ["failed"]),
        ("retried", ["succeeded"]),
        ("retried", ["succeeded", "failed"]),
        ("unanswered", ["failed"]),
    ],
)
def test_each_ending_has_one_event(fate, told):
    assert list(judge(evidence_of(fate, told=told)).broken) == ["wrong_workflow_events"]


def test_an_event_may_be_delivered_twice():
    evidence = evidence_of("approved")
    assert judge(replace(evidence, events=evidence.events * 2, arrivals=[30, 31])).broken == {}


@pytest.mark.parametrize(
    ("number", "state", "finding"), [(2, "succeeded", "missed_events"), (1, "queued", "lost")]
)
def test_no_change_of_a_step_may_be_missed(number, state, finding):
    evidence, change = evidence_of("approved"), event(number, state, job="step")
    change["data"] |= {"workflow": "id", "workflow_name": "night", "step": "list"}

    assert judge(replace(evidence, events=[*evidence.events, change])).broken == {finding: ["night/list"]}


@pytest.mark.parametrize(("start", "early"), [(-1, []), (-0.5, ["night/wait"])])
def test_a_workflow_waits_for_the_one_that_it_comes_after(start, early):
    evidence = evidence_of("approved")
    order = evidence.workflows["id"]
    evidence.workflows = {"id": replace(order, after="day"), "other": replace(order, name="day")}
    [evidence.services[0].runs["day"]] = runs_of("day", {"clean": ("", [start])})

    assert judge(evidence).started_early == early
