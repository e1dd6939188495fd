"""A change that a sink will never take becomes a dead letter. No other does."""

import random
import threading
import time

import pytest

from jobworker.errors import Refused, Unavailable
from jobworker.settings import SinkSettings
from jobworker.sinks.base import Sink
from tests.engine.test_delivery import drained, first_deliveries, make_changes
from tests.support.waiting import eventually

__all__ = ["make_changes"]


class Picky(Sink):
    def __init__(self, judge, **settings):
        super().__init__(SinkSettings(kind="picky", url="https://sink.invalid", **settings), "test")
        self.judge, self.taken, self.calls = judge, [], 0

    def send(self, changes):
        self.calls += 1
        self.judge(changes)
        self.taken += [(change.id, change.sequence) for change in changes]


def start_with(rig, sink):
    engine = rig.start()
    engine.add_sink("ops", sink)
    engine.kick()


@pytest.mark.parametrize("place", [0, 7, 20])
def test_a_500_for_one_jobs_changes_keeps_no_other_from_the_receiver(rig, receiver, make_changes, place):
    jobs = make_changes(21)
    bad = jobs.pop(place)
    receiver.inject("server_error", times=None, only=bad.id)
    rig.sink("ops", receiver)
    rig.start()

    assert drained(rig).problem is None
    assert first_deliveries(receiver) == {job.id: [1, 2] for job in jobs}
    assert max(map(len, receiver.batches)) >= 19, "the healthy changes did not wait to go one by one"
    letters = rig.client.dead_letters("ops")
    assert [(letter.change.id, "500" in letter.error) for letter in letters] == [(bad.id, True)] * 2


def test_healthy_changes_arrive_before_any_of_several_bad_ones_is_buried(rig, make_changes):
    jobs = make_changes(40)
    bad, buried_by_then = {job.id for job in jobs[3::10]}, set()

    def judge(changes):
        if any(change.id in bad for change in changes):
            raise Unavailable("500")
        if any((change.id, change.sequence) not in sink.taken for change in changes):
            buried_by_then.update(letter.change.id for letter in rig.client.dead_letters("ops"))

    start_with(rig, sink := Picky(judge))
    assert drained(rig).dead_letters == 8
    assert not buried_by_then
    for job in jobs:
        in_order = dict.fromkeys(sequence for id, sequence in sink.taken if id == job.id)
        assert list(in_order) == ([] if job.id in bad else [1, 2])


@pytest.mark.parametrize("bad_ones", [[0], [0, 1], [2, 5], [0, 7]])
@pytest.mark.parametrize("max_batch", [3, 100])
def test_no_job_seems_to_go_back_while_a_bad_change_is_tried(rig, make_changes, bad_ones, max_batch):
    jobs = make_changes(8)
    bad = {jobs[place].id for place in bad_ones}

    def judge(changes):
        if any(change.id in bad for change in changes):
            raise Refused("400")

    start_with(rig, sink := Picky(judge, max_batch=max_batch))
    assert drained(rig).dead_letters == 2 * len(bad)
    heard_last = dict(sink.taken)
    assert heard_last == {job.id: 2 for job in jobs if job.id not in bad}


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_a_change_that_is_made_while_a_bad_one_is_tried_does_not_wait_for_the_verdict(rig, make_changes):
    (bad, _), new, tries = make_changes(2), [], []

    def judge(changes):
        if all(change.id == bad.id for change in changes):
            tries.append(changes)
            if len(tries) == 3:
                new.extend(make_changes(1))
                time.sleep(1)  # a slow receiver
        if any(change.id == bad.id for change in changes):
            raise Unavailable("500")
        if new and (new[0].id, 2) not in sink.taken:
            assert not rig.client.dead_letters("ops")

    start_with(rig, sink := Picky(judge))
    assert drained(rig).dead_letters == 2
    assert (new[0].id, 2) in sink.taken


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
@pytest.mark.parametrize(("error", "count"), [(Refused("400"), 2500), (Unavailable("500"), 100)])
@pytest.mark.slow
def test_a_good_change_arrives_after_a_long_run_of_poison(rig, databricks, error, count, caplog):
    caplog.set_level("CRITICAL")
    rig.connect("etl", databricks)
    *_, good = rig.client.submit_many("etl", [databricks.spec("load")] * (count + 1), delay="1h")

    def judge(changes):
        if any(change.id != good.id for change in changes):
            raise error

    start_with(rig, sink := Picky(judge))
    eventually(lambda: len(sink.taken) >= 2 * count, timeout=100)  # it is sent twice or more beside each
    assert (drained(rig).dead_letters, set(sink.taken)) == (count, {(good.id, 1)})


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
@pytest.mark.parametrize("error", [Refused("400"), Unavailable("500")])
@pytest.mark.parametrize("pattern", ["half", "most", "every other"])
def test_a_receiver_that_fails_whatever_it_is_sent_loses_nothing(rig, make_changes, error, pattern):
    rig.config["tick"] = 0.01
    dice, jobs = random.Random(1), make_changes(10)

    def judge(_):
        if {"half": dice.random() < 0.5, "most": dice.random() < 0.8, "every other": sink.calls % 2}[pattern]:
            raise error

    start_with(rig, sink := Picky(judge, max_batch=2))
    assert drained(rig).dead_letters == 0
    assert set(sink.taken) == {(job.id, sequence) for job in jobs for sequence in (1, 2)}


@pytest.mark.parametrize("rig", ["redis"], indirect=True)
def test_a_receiver_that_also_fails_at_random_costs_only_the_bad_jobs_changes(rig, make_changes):
    rig.config["tick"] = 0.01
    dice, (bad, *good) = random.Random(1), make_changes(10)

    def judge(changes):
        if dice.random() < 0.3 or any(change.id == bad.id for change in changes):
            raise Unavailable("500")

    start_with(rig, sink := Picky(judge, max_batch=2))
    assert drained(rig).dead_letters == 2
    assert set(sink.taken) == {(job.id, sequence) for job in good for sequence in (1, 2)}


def test_a_receiver_that_is_down_but_skips_repeats_loses_not_even_a_lone_jobs_changes(rig, make_changes):
    down = threading.Event()

    def judge(changes):
        if down.is_set() and any((change.id, change.sequence) not in sink.taken for change in changes):
            raise Unavailable("500")

    start_with(rig, sink := Picky(judge))
    make_changes(1)
    drained(rig)
    down.set()
    make_changes(1)
    calls = sink.calls
    eventually(lambda: sink.calls > calls + 4)
    down.clear()
    assert (drained(rig).dead_letters, len(set(sink.taken))) == (0, 4)


def test_a_sinks_bug_on_one_change_costs_only_that_change(rig, make_changes):
    bad, *good = make_changes(3)
    start_with(rig, sink := Picky(lambda changes: [1 / (change.id != bad.id) for change in changes]))

    assert drained(rig).dead_letters == 2
    assert {id for id, _ in sink.taken} == {job.id for job in good}
    assert "ZeroDivisionError" in rig.client.dead_letters("ops")[0].error


def test_a_sinks_call_that_never_returns_is_given_up_on(rig, make_changes):
    make_changes(1)
    over = threading.Event()
    start_with(rig, sink := Picky(lambda _: sink.calls > 1 or over.wait(), request_timeout=0.01))
    assert (drained(rig).dead_letters, len(sink.taken)) == (0, 2)
    over.set()


def test_changes_to_send_again_count_towards_max_backlog(rig, receiver, make_changes):
    jobs = make_changes(3)
    rig.sink("ops", receiver, max_backlog=10)
    engine = rig.engine()
    engine.kick()
    rig.store.outbox.repeat("ops", [job.id for job in jobs] * 10)
    engine.kick()

    [report] = rig.client.sinks()
    assert (report.backlog, report.dropped) == (10, 26)


def test_a_receiver_that_skips_repeats_and_has_a_bad_spell_loses_nothing(rig, make_changes):
    """Its answers to the control prove nothing, so only the number of tries protects the change."""
    unlucky, *_ = make_changes(3)
    failures = iter(range(22))

    def judge(changes):
        if any(change.id == unlucky.id for change in changes) and next(failures, None) is not None:
            raise Unavailable("500")

    start_with(rig, sink := Picky(judge))
    assert (drained(rig).dead_letters, len(set(sink.taken))) == (0, 6)
