"""A poll lane that lags gets further turns, which one process takes only if they help."""

import itertools
import threading
from types import SimpleNamespace

import pytest

from jobworker.engine.poll import PollLane
from jobworker.engine.turn import Turn

pytestmark = pytest.mark.parametrize("rig", ["redis"], indirect=True)


@pytest.fixture
def lane(rig, databricks, monkeypatch):
    """It has a turn that may claim. `claims` has the later turns that asked for work."""
    monkeypatch.setattr("jobworker.engine.turn.TURN_LENGTH", 60)
    rig.connect("etl", databricks)
    rig.config["lease"] = 60
    engine, claims = rig.engine(), []
    lane = PollLane("etl", engine.config, rig.store, engine.connections)
    first, further = (Turn(rig.store, f"poll:etl:{n}", engine.config, threading.Event()) for n in range(2))
    lane.run(first)
    monkeypatch.setattr(lane, "claim", lambda turn, _: claims.append(turn) or [])
    yield SimpleNamespace(run=lane.run, first=first, further=further, claims=claims)
    engine.close()


def use_cpu(monkeypatch, *, until):
    """Each reading shows a second more. `until` is called after three glances."""
    readings = itertools.count()

    def process_time():
        if (reading := next(readings)) == 5:
            until()
        return reading

    monkeypatch.setattr("time.process_time", process_time)


def test_a_process_that_waits_takes_it_at_once(lane, monkeypatch):
    monkeypatch.setattr("time.process_time", lambda: 0)
    lane.run(lane.further)
    assert lane.first.may_claim
    assert lane.claims == [lane.further]


def test_a_busy_process_takes_it_once_the_first_claims_no_more(lane, monkeypatch):
    use_cpu(monkeypatch, until=lane.first.halt)
    lane.run(lane.further)
    assert not lane.first.may_claim
    assert lane.claims == [lane.further]


def test_a_turn_that_has_waited_to_its_end_claims_nothing(lane, monkeypatch):
    use_cpu(monkeypatch, until=lane.further.halt)
    lane.run(lane.further)
    assert lane.claims == []


def test_a_turn_that_lingers_does_not_wait_for_itself(lane, monkeypatch):
    use_cpu(monkeypatch, until=lambda: pytest.fail("it waited"))
    lane.run(lane.first)
    assert lane.claims == [lane.first]
