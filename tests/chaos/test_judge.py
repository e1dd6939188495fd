import math
import time
from dataclasses import replace
from email.message import Message

import pytest

from chaos.evidence import Evidence, Restore
from chaos.judge import judge
from chaos.pace import longest_wait_for_a_poll
from chaos.scenario import Order, Scenario
from jobworker.job import mark_of, timestamp
from jobworker.simulators.server import Request
from jobworker.simulators.service import FOREVER, Plan

GOOD = [(1, "queued"), (2, "running"), (3, "succeeded")]
ORDER = Order(0, "load", "databricks", "succeeds", 1)


def event(number, state, second=0, id=None, job="id"):
    return {
        "id": id or f"{job}:{number}:{second}",
        "type": f"jobworker.job.{state}",
        "subject": job,
        "time": timestamp(1000 * second),
        "data": {"sequence": number, "state": state},
    }


def events(told):
    return [event(*change) for change in told]


def add_run(service, plan, mark="a"):
    service.script("load", plan)
    return service.add_run(str(len(service.runs)), "load", mark, {})


def poll(at, fault=None):
    return Request("GET", "", {"run_id": "0"}, Message(), b"", "status", at, fault)


@pytest.mark.parametrize(
    ("fate", "runs", "told", "broken"),
    [
        ("succeeds", [("a", Plan())], GOOD, []),
        ("succeeds", [("a", Plan())], GOOD + GOOD[:2], []),
        ("succeeds", [("a", Plan())], [], ["lost"]),
        ("succeeds", [("a", Plan())], GOOD[:2], ["lost"]),
        ("succeeds", [], GOOD, ["wrong_ending"]),
        ("succeeds", [("a", Plan())], [(1, "failed")], ["wrong_ending"]),
        ("succeeds", [("a", Plan()), ("b", Plan())], GOOD, ["duplicate_runs"]),
        ("succeeds", [("a", Plan())], GOOD[::2], ["missed_events"]),
        ("succeeds", [("a", Plan())], GOOD[::-1], ["events_out_of_order"]),
        ("fails_once", [("a", Plan("failed")), ("b", Plan())], GOOD, []),
        ("fails_once", [("a", Plan("failed")), ("a", Plan())], GOOD, ["duplicate_runs"]),
        ("fails_once", [("a", Plan("failed"))], [(1, "failed")], ["wrong_ending"]),
        ("is_cancelled", [], [(1, "cancelled")], []),
        ("is_cancelled", [("a", Plan(duration=FOREVER))], [(1, "cancelled")], ["wrong_ending", "orphans"]),
    ],
)
def test_each_breach_is_named(databricks, fate, runs, told, broken):
    for mark, plan in runs:
        add_run(databricks, plan, mark)

    verdict = judge(Evidence({"id": replace(ORDER, fate=fate)}, [databricks], events(told)))
    assert list(verdict.broken) == broken


def test_a_job_that_redis_never_took_is_a_breach():
    assert judge(Evidence({}, [], [], refused=[ORDER])).broken == {"never_accepted": ["load"]}


@pytest.mark.parametrize(
    ("poison", "told", "replayed", "broken"),
    [
        ("poison_event", [1, 3, 4], [2], []),
        ("poison_event", [1, 3, 4], [2, 3], []),
        ("poison_event", [1, 3, 4], [], ["missed_events"]),
        ("poison_event", [1, 4], [2, 3], ["wrong_dead_letters"]),
        ("poison_event", [1], [2, 3, 4], ["lost", "wrong_dead_letters"]),
        (None, [1, 3, 4], [2], ["wrong_dead_letters"]),
    ],
)
def test_only_a_poison_event_may_wait_for_a_replay(databricks, poison, told, replayed, broken):
    add_run(databricks, Plan())
    states = dict(enumerate(["queued", "starting", "running", "succeeded"], 1))
    told, replayed = ([event(number, states[number]) for number in each] for each in (told, replayed))

    evidence = Evidence({"id": replace(ORDER, poison=poison)}, [databricks], told, replayed=replayed)
    assert list(judge(evidence).broken) == broken


# The snapshot is of second 10, and Redis crashed in second 20.
BEFORE = [(1, "queued", 5)]
RESTORE = Restore(10, 20, {})


@pytest.mark.parametrize(
    ("told", "broken"),
    [
        ([(2, "running", 15), (1, "queued", 5), (2, "succeeded", 25)], []),
        ([(2, "running", 15, "id:2"), (2, "succeeded", 25, "id:2")], ["shared_event_ids"]),
        ([(2, "succeeded", 15, "id:2"), (2, "succeeded", 25, "id:2")], ["shared_event_ids"]),
        ([(1, "queued", 5, "new"), (2, "succeeded", 25)], ["changed_event_ids"]),
        ([(2, "succeeded", 15)], ["lost"]),
        ([(2, "running", 15), (3, "succeeded", 25)], ["missed_events"]),
    ],
)
def test_after_a_restore_ids_match_changes_and_undone_ones_count_for_nothing(databricks, told, broken):
    add_run(databricks, Plan())

    evidence = Evidence({"id": ORDER}, [databricks], events(BEFORE + told), restore=RESTORE)
    assert list(judge(evidence).broken) == broken


@pytest.mark.parametrize(
    ("duration", "cancelled", "flagged", "broken"),
    [
        (FOREVER, "before the ending", [], []),
        (FOREVER, "after the ending", ["0"], []),
        (3600, None, ["0"], []),
        (3600, None, [], ["wrong_ending", "unflagged_runs"]),
        (3600, None, ["another"], ["wrong_ending", "unflagged_runs"]),
        (FOREVER, None, ["0"], ["orphans"]),
    ],
)
def test_after_a_restore_a_run_outlives_its_job_only_flagged(
    databricks, duration, cancelled, flagged, broken
):
    run, told_at = add_run(databricks, Plan(duration=duration)), time.monotonic() - 10
    run.cancelled = {"before the ending": told_at - 1, "after the ending": told_at + 1}.get(cancelled)
    accepted, told = {"id": replace(ORDER, fate="misses_deadline")}, events([*BEFORE, (2, "timed_out", 25)])

    evidence = Evidence(accepted, [databricks], told, [0, told_at], restore=RESTORE, strays=flagged)
    assert list(judge(evidence).broken) == broken


@pytest.mark.parametrize(
    ("kind", "broken"), [("databricks", []), ("dlc", ["wrong_ending", "orphans", "unflagged_runs"])]
)
def test_a_warning_on_the_job_is_enough_only_where_a_run_cannot_be_looked_up(databricks, kind, broken):
    add_run(databricks, Plan(duration=FOREVER))
    accepted, told = {"id": replace(ORDER, service=kind, fate="misses_deadline")}, [event(1, "timed_out", 25)]

    evidence = Evidence(accepted, [databricks], told, [0], restore=RESTORE, may_be_alive=["id"])
    assert list(judge(evidence).broken) == broken


@pytest.mark.parametrize(
    ("forgotten", "runs", "broken"),
    [
        ({"old": ORDER}, [("old", 1), ("id", 1)], []),
        ({"old": ORDER}, [("id", 1)], []),
        ({}, [("old", 1), ("id", 1)], ["duplicate_runs"]),
        ({"old": ORDER}, [("old", 1), ("old", 1), ("id", 1)], ["duplicate_runs"]),
        ({"old": ORDER}, [("old", 1), ("old", 2), ("id", 1)], ["duplicate_runs"]),
        ({"old": ORDER}, [("id", 1), ("id", 2)], ["duplicate_runs"]),
        ({"old": ORDER}, [("old", 1)], ["wrong_ending"]),
    ],
)
def test_only_a_job_that_redis_forgot_may_run_again_and_only_once(databricks, forgotten, runs, broken):
    for job_id, attempt in runs:
        add_run(databricks, Plan(), mark_of(job_id, attempt))

    restore = replace(RESTORE, forgotten=forgotten)
    assert list(judge(Evidence({"id": ORDER}, [databricks], events(GOOD), restore=restore)).broken) == broken


@pytest.mark.parametrize(
    ("poison", "accepted_at", "polls", "told_at", "broken"),
    [
        (None, 6, [poll(15), poll(21)], 26, []),
        (None, 4, [poll(15), poll(21)], 26, ["slow_to_start"]),
        (None, 6, [poll(17), poll(21)], 26, ["slow_to_be_polled"]),
        (None, 6, [poll(11), poll(18)], 26, ["slow_to_be_polled"]),
        (None, 6, [poll(11), poll(13)], 26, ["slow_to_be_polled"]),
        (None, 6, [poll(15, "server_error"), poll(21)], 26, ["slow_to_be_polled"]),
        (None, 6, [poll(15), poll(21)], 28, ["slow_to_be_told"]),
        ("poison_reply", 6, [poll(15, "garbled")], 28, ["slow_to_be_told"]),
        ("poison_poll", 4, [], 28, []),
    ],
)
def test_a_healthy_job_must_keep_its_pace(databricks, poison, accepted_at, polls, told_at, broken):
    """Its run lives from second 10 to 20, a minute ago."""
    start = time.monotonic() - 60
    add_run(databricks, Plan(duration=10)).created = start + 10
    databricks.calls += [replace(call, time=start + call.time) for call in polls]
    accepted, arrivals = {"id": replace(ORDER, poison=poison)}, [start, start, start + told_at]

    evidence = Evidence(accepted, [databricks], events(GOOD), arrivals, {"id": start + accepted_at})
    assert list(judge(evidence, Scenario("neighbours").pace).broken) == broken


@pytest.mark.parametrize(("polls", "wait"), [([9, 17, 19], 7), ([9], math.inf)])
def test_the_wait_runs_from_the_kill_to_the_next_poll(databricks, polls, wait):
    add_run(databricks, Plan(duration=FOREVER))
    databricks.calls += map(poll, polls)

    assert longest_wait_for_a_poll([databricks], kill=10) == (wait, 1)


def test_the_seed_decides_the_plan():
    first, again, other = (Scenario(seed=seed, jobs=50) for seed in (1, 1, 2))

    assert (first.orders(), first.strikes()) == (again.orders(), again.strikes())
    assert first.orders() != other.orders()
    assert first.strikes() != other.strikes()
    assert sum(strike.fault.startswith("kill") for strike in first.strikes()) == 100


def night(service, orders, spans, endings=None):
    """Each order has one run over its span, or none."""
    told = []
    for order, span, ending in zip(orders, spans, endings or ["succeeded"] * len(orders), strict=True):
        if span:
            service.script(order.name, Plan(ending, duration=span[1] - span[0]))
            service.add_run(order.name, order.name, order.name, {}).created = span[0] - 1e6
        told.append(event(1, ending, job=order.name))
    accepted = {order.name: order for order in orders}
    return judge(Evidence(accepted, [service], told, accepted_at=dict.fromkeys(accepted, -1e6 - 1))).broken


@pytest.mark.parametrize(
    ("customer", "span", "broken"), [("a", (2, 3), []), ("b", (1, 3), []), ("a", (1, 3), ["over_a_limit"])]
)
def test_runs_of_one_bucket_may_not_overlap(databricks, customer, span, broken):
    orders = [replace(ORDER, name="first", customer="a"), replace(ORDER, name="second", customer=customer)]
    assert list(night(databricks, orders, [(0, 2), span])) == broken


@pytest.mark.parametrize(
    ("teams", "at_once", "broken"),
    [
        ("elll" * 20 + "e" * 20, 20, []),
        ("elll" * 20 + "e" * 20, 21, ["over_a_limit"]),
        ("el" * 40, 20, ["unfair_shares"]),
        ("e" * 40 + "l" * 40, 20, ["unfair_shares"]),
    ],
    ids=["by weight", "one too many", "evenly", "oldest first"],
)
def test_teams_must_share_the_workspace_by_weight(databricks, teams, at_once, broken):
    orders = [
        replace(ORDER, name=str(number), team={"e": "early", "l": "late"}[team])
        for number, team in enumerate(teams)
    ]
    spans = [(number, number + at_once) for number in range(len(teams))]
    assert list(night(databricks, orders, spans)) == broken


@pytest.mark.parametrize(
    ("upstream", "when", "span", "ending", "broken"),
    [
        ("succeeded", "succeeded", (3, 4), "succeeded", []),
        ("succeeded", "succeeded", (1, 4), "succeeded", ["started_early"]),
        ("succeeded", "succeeded", None, "cancelled", ["wrong_ending"]),
        ("failed", "succeeded", None, "cancelled", []),
        ("failed", "succeeded", (3, 4), "succeeded", ["wrong_ending", "started_early"]),
        ("failed", "ended", (3, 4), "succeeded", []),
        ("failed", "ended", None, "cancelled", ["wrong_ending"]),
    ],
)
def test_a_dependent_starts_neither_early_nor_never(databricks, upstream, when, span, ending, broken):
    orders = [ORDER, replace(ORDER, name="next", after=("load",), when=when)]
    assert list(night(databricks, orders, [(0, 2), span], [upstream, ending])) == broken
