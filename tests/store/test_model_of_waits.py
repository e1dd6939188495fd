"""The model check, with sensors, questions and jobs that are marked as succeeded among its graph."""

import os

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests.store.invariants import ACTIVE
from tests.store.test_model import (
    Graph,
    ImpatientFleet,
    Noticed,
    connections,
    explore,
    picks,
    seeds,
    upstreams,
)

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SENSOR = {"poke_interval": 500, "deadline": 90_000}
QUESTION = {"approval": "Go?", "deadline": 90_000}
kinds = st.sampled_from(
    [
        SENSOR,
        SENSOR | {"run_timeout": 3000},
        SENSOR | QUESTION,
        QUESTION | {"retries": 2},
        QUESTION | {"only_asks": True},
    ]
)


class Waits(Graph):
    @initialize(links=st.lists(st.tuples(connections, kinds, upstreams), min_size=3, max_size=5), dice=seeds)
    def begin(self, links, dice):
        self.store_workflow([("tokens", {}), ("tags", SENSOR)])
        self.store_job("tags", QUESTION)
        for connection, fields, (some, when) in links:
            self.judge.check()
            self.store_job(connection, fields, after=(sorted({self.job(pick)["id"] for pick in some}), when))
        self.go_on(dice)

    @rule(rounds=st.integers(2, 8), dice=seeds)
    def every_run_fails(self, rounds, dice):
        self.world.calm = True
        for _ in range(rounds):
            for run in self.world.runs.values():
                run.state = "failed" if run.live else run.state
            self.world.pass_time(1)
            self.world.sweep()
            self.judge.check()
            self.world.finish_turns(self.judge.check)
        self.world.calm = False
        self.go_on(dice)

    @rule(pick=picks, yes=st.sampled_from([True, True, True, False]), is_stale=st.booleans(), dice=seeds)
    def answer(self, pick, yes, is_stale, dice):
        job = self.job(pick, lambda job: "question" in job)
        if is_stale:
            assert not self.store.jobs.answer(job["id"], job.get("sequence", 0) - 1, yes=yes)
        if self.store.jobs.answer(job["id"], job.get("sequence", 0), yes=yes) and yes:
            self.world.approved[job["id"]] = self.world.asked[job["id"]]
        self.go_on(dice)

    @rule(pick=picks, only=st.booleans(), dice=seeds)
    def change_the_inputs_of_an_approved_job(self, pick, only, dice):
        self.work_calmly(3, False, 0, 0, dice)
        self.answer(pick, True, False, dice)
        inputs = {id for job in self.world.approved for id, _ in self.world.approved[job]}
        job = self.job(pick, lambda job: job["id"] in inputs and not job.get("attached"))
        seen = job["id"], job.get("sequence", 0)
        if self.store.jobs.retry_many([seen], downstream=not only) and only:
            self.world.alone.add(seen)
        self.go_on(dice, moves=20)

    @rule(pick=picks, dice=seeds)
    def mark_succeeded(self, pick, dice):
        job = self.job(pick, lambda job: job["state"] != "succeeded")
        if self.store.jobs.mark_succeeded(job["id"], "{}"):
            assert job["state"] not in ACTIVE
            assert not (job.get("error_kind") == "abandoned" and "remote_id" in job), "its run may be alive"
            self.world.marked.add(job["id"])
        self.go_on(dice)


class ImpatientWaits(ImpatientFleet, Waits):
    pass


def test_pokes_answers_and_marks_keep_the_promises_in_any_order_of_events(own_redis):
    explore(own_redis, int(os.environ.get("MODEL_EXAMPLES", 3)), fleet=Waits)


@pytest.mark.thorough
def test_the_model_notices_pokes_that_pile_up(own_redis):
    edit = ("lib/attempts", "    lib.sensors.drop_last_poke(job)\n", "")
    with pytest.raises(Noticed, match="pokes pile up"):
        explore(own_redis, 300, [edit], ImpatientWaits)
