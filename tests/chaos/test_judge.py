import math
from email.message import Message

import pytest

from chaos.judge import judge, longest_wait_for_a_poll
from chaos.scenario import Order, Scenario
from jobworker.simulators.server import Request
from jobworker.simulators.service import FOREVER, Plan

GOOD = [(1, "queued"), (2, "running"), (3, "succeeded")]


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
    for number, (mark, plan) in enumerate(runs):
        databricks.script("load", plan)
        databricks.add_run(str(number), "load", mark, {})
    events = [{"subject": "id", "data": {"sequence": number, "state": state}} for number, state in told]

    verdict = judge({"id": Order(0, "load", "databricks", fate, 1)}, [databricks], events)
    assert list(verdict.broken) == broken


@pytest.mark.parametrize(("polls", "wait"), [([9, 17, 19], 7), ([9], math.inf)])
def test_the_wait_runs_from_the_kill_to_the_next_poll(databricks, polls, wait):
    databricks.plan = Plan(duration=FOREVER)
    databricks.add_run("1", "load", "a", {})
    databricks.calls += [Request("GET", "", {"run_id": "1"}, Message(), b"", "status", at) for at in polls]

    assert longest_wait_for_a_poll([databricks], kill=10) == (wait, 1)


def test_the_seed_decides_the_plan():
    first, again, other = (Scenario(seed=seed, jobs=50) for seed in (1, 1, 2))

    assert (first.orders(), first.strikes()) == (again.orders(), again.strikes())
    assert first.orders() != other.orders()
    assert first.strikes() != other.strikes()
    assert sum(strike.fault.startswith("kill") for strike in first.strikes()) == 100
