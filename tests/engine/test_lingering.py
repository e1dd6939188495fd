"""A turn of a connection that runs commands waits a moment for more work."""

import threading

import pytest

from jobworker import Client
from jobworker.store import Store
from tests.support.waiting import eventually

SPEC = {"command": ["true"]}


@pytest.fixture
def lingering(rig, tmp_path, monkeypatch):
    """The submit lane's turn, once it has started one run. It waits for more until it is stopped."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jobworker.engine._LINGER", 60)
    monkeypatch.setattr("jobworker.engine.turn.TURN_LENGTH", 60)
    rig.config["connections"]["here"] = {"kind": "shell", "max_active": 10}
    engine, first = rig.engine(), rig.client.submit("here", SPEC)
    turn = threading.Thread(target=engine.take_turn, args=[rig.wakes[0]], kwargs={"may_linger": True})
    turn.start()
    eventually(lambda: first.refresh().remote_id)
    yield
    engine.stop()
    rig.client.submit("here", SPEC)
    turn.join()
    engine.close()


def submit_wakes(wakes):
    return sum(wake.kind == "submit" for wake in wakes)


def test_work_from_its_own_process_needs_no_wake_up(rig, lingering):
    for _ in range(3):
        job = rig.client.submit("here", SPEC)
        eventually(lambda job=job: job.refresh().remote_id)
    assert submit_wakes(rig.wakes) == 1


def test_work_from_another_process_does_not_wait_for_it(rig, lingering):
    wakes = []
    Client(rig.config, store=Store(rig.redis, rig.config["namespace"], wakes.extend)).submit("here", SPEC)
    assert submit_wakes(wakes) == 1
    assert rig.store.lanes.begin_turn(wakes[0], 10)


def test_a_listener_whose_lease_has_ended_holds_back_no_wake_up(rig):
    rig.config["connections"]["here"] = {"kind": "shell"}
    with rig.store.lanes.listening("submit:here:ended") as has_work:
        rig.client.submit("here", SPEC)
    assert (has_work.is_set(), submit_wakes(rig.wakes)) == (False, 1)
