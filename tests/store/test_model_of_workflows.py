"""The model check, with sensors, questions, marks and steps that fan out among its graph.

A longer run: MODEL_SEED=7 MODEL_EXAMPLES=200 pytest tests/store/test_model_of_workflows.py -k order
"""

import json
import os
from collections import defaultdict

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from jobworker.store.fan_outs import item_ids
from jobworker.store.jobs import NewJob
from jobworker.store.workflows import Head, NewStep, StoredStep, WorkflowOptions
from tests.store.invariants import ACTIVE, ENDED, Judge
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
from tests.store.world import World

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
fan_outs = st.fixed_dictionaries(
    {
        "max_active": st.sampled_from([None, 1, 2]),
        "retries": st.integers(0, 1),
        "deadline": st.sampled_from([None, None, None, 30_000]),
        "delay": st.sampled_from([0, 0, 2000]),
        "approval": st.sampled_from([None, "Go?"]),
        "condition": st.sampled_from([None, None, None, "by chance"]),
        "poke_interval": st.sampled_from([None, None, 500]),
    }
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


class FanOutWorld(World):
    def __init__(self, bench):
        super().__init__(bench)
        self.old_lists = set()
        """The batches that were read before a job upstream was retried."""

    def _continue(self, lane):
        return self._advance_a_fan_out() if lane == "fan-outs" else super()._continue(lane)

    def _advance_a_fan_out(self):
        """Each write may come late, and twice."""
        jobs, fan_outs = self.store.jobs, self.store.fan_outs
        if not (claim := fan_outs.claim()):
            return
        step = claim.record
        yield
        seen = [each.record for each in jobs.read(self.after[step.id][0]) if each]
        results = [each and each.record.sequence for each in jobs.read(item_ids(step))]
        values = self.luck([0, 1, 2], [], [0], [0, 1, 2, 3], None)
        for _ in range(self.luck(1, 2)):
            yield
            if claim.work == "gather":
                fan_outs.keep_results(step, json.dumps(results).encode())
            elif claim.work == "make":
                self.after |= dict.fromkeys(item_ids(step), self.after[step.id])
                fan_outs.make_items(step, claim.made, json.loads(claim.text)[claim.made :][:2])
            elif values is None:
                fan_outs.refuse(step, seen, "no list")
            else:
                fan_outs.keep_list(step, seen, values)

    def _check_order(self, job):
        super()._check_order(job)
        if job.item_of:
            assert job.batch not in self.old_lists, f"{job.id} starts from an old list"
            step = self.bench.record(job.item_of)
            assert not step.stop, f"{job.id} starts though its step is stopped"
            assert not step.approval or self.is_approved(step.id), f"{job.id} starts with no approval"


class FanOutJudge(Judge):
    def _a_retry_replaces_the_results_downstream_and_no_others(self):
        """A step has no attempts to tell its results apart by, so its lists and its items are judged."""
        world, items = self.world, defaultdict(list)
        for id, job in self.jobs.items():
            items[job.get("item_of")].append(job)
            old = self.before.get(id, job)
            if old["state"] in ENDED and job["sequence"] > old["sequence"]:
                self._note_retry(job, old)
        for id, step in self.jobs.items():
            if step.get("fans_out"):
                own = [item for item in items[id] if "items" in step and item["batch"] == step["batch"]]
                self._a_step_stands_as_its_items_do(step, own)
                if (id, 0) not in world.abandoned:
                    self._no_item_outlives_its_list(
                        step, [item for item in items[id] if item["state"] not in ENDED]
                    )

    def _note_retry(self, job, old):
        if job.get("generation") != old.get("generation") and "item_of" not in job:
            steps = (step for id, step in self.before.items() if job["id"] in self.world.upstream_of(id))
            older = (step for step in steps if step.get("items_generation", "z") < job["generation"])
            self.world.old_lists |= {step["batch"] for step in older if "items" in step}

    def _a_step_stands_as_its_items_do(self, step, items):
        id, is_told = step["id"], "due:continue:dependents" not in self.keys
        if "items" not in step or f"workflow:{step['workflow']}" not in self.keys:
            return
        assert not (is_told and step["batch"] in self.world.old_lists), f"{id} keeps an old list"
        assert sorted(item["index"] for item in items) == [*range(len(items))], "an item is lost or doubled"
        assert {item["id"] for item in items} == set(self.keys.get(f"items:{id}", ()))
        under_way = [item for item in items if item["state"] not in ENDED and "held_back" not in item]
        assert len(under_way) <= step.get("max_active", 99), "the step's max_active is exceeded"
        if step["state"] == "succeeded" and id not in self.world.marked:
            assert [item["state"] for item in items] == ["succeeded"] * step["items"], f"{id} succeeds early"
            sequences = [item["sequence"] for item in sorted(items, key=lambda item: item["index"])]
            assert json.loads(self.keys[f"outputs:{id}"]) == sequences, f"{id} has old results"

    def _no_item_outlives_its_list(self, step, active):
        assert not (active and step["state"] in ENDED), f"{step['id']} has ended before its items"
        assert all(item["batch"] == step["batch"] for item in active), "an old item runs beside a new list"
        if "due:continue:dependents" not in self.keys and ("stop" in step or "items" not in step):
            assert all(item.get("stop") == "cancel" for item in active), "a stop has missed an item"


class FanOuts(Waits):
    """Begins with a list, a fan-out, and a second one behind that."""

    world_class, judge_class = FanOutWorld, FanOutJudge

    @initialize(
        steps=st.lists(st.tuples(connections, fan_outs), min_size=2, max_size=2),
        when=st.sampled_from(["succeeded", "ended"]),
        dice=seeds,
    )
    def begin(self, steps, when, dice):
        made = [NewStep("tokens", NewJob("list", workflow="night"), [b"{}"])]
        for name, (connection, fields) in zip(["load", "more"], steps, strict=True):
            job = NewJob(name, workflow="night", step=name, fans_out=True, for_each="[]", **fields)
            if job.approval or job.poke_interval:  # Else it could wait for ever.
                job.deadline = 90_000
            before = made[-1].job.id
            self.world.after[name] = [before], when if name == "more" else "succeeded"
            job.run_after({before: before}, self.world.after[name][1])
            made.append(NewStep(connection, job, [b"{}"]))
        stored = [StoredStep(step.job.id, step.job.id, []) for step in made]
        head, options = Head("night", "night", None, {}, {}), WorkflowOptions(on_end="{}")
        self.store.workflows.create(head, "digest", stored, made, options=options)
        self.work_calmly(6, False, 0, 0, dice)
        self.answer(0, True, False, dice)
        self.work_calmly(2 + dice % 2, False, 0, 0, dice)
        if dice % 3 < 2:  # Its input moves while its items are under way.
            self.store.jobs.retry("list", downstream=dice % 3 == 1)
            self.judge.check()
        self.work_calmly(dice % 9, False, 0, 0, dice)
        self.answer(0, True, False, dice)

    def job(self, pick, wanted=lambda job: True):
        """Mostly one of that workflow's."""
        own = super().job(pick, lambda job: wanted(job) and job.get("workflow") == "night")
        return own if pick % 4 and "state" in own else super().job(pick, wanted)

    def store_job(self, connection, fields, waits=False, times=1, after=None):
        """A submit refuses an item in `after`."""
        ids = after and sorted({self.world.jobs[id].get("item_of", id) for id in after[0]})
        super().store_job(connection, fields, waits, times, after and (ids, after[1]))

    @rule(pick=picks, downstream=st.booleans(), dice=seeds)
    def retry(self, pick, downstream, dice):
        job = self.job(pick, lambda job: job["state"] in ENDED and not job.get("attached"))
        self.store.jobs.retry(job["id"], downstream=downstream)
        self.go_on(dice, moves=20)


class ImpatientFanOuts(ImpatientFleet, FanOuts):
    pass


def test_pokes_answers_and_marks_keep_the_promises_in_any_order_of_events(own_redis):
    explore(own_redis, int(os.environ.get("MODEL_EXAMPLES", 3)), fleet=Waits)


def test_a_fan_out_keeps_its_promises_in_any_order_of_events(own_redis):
    explore(own_redis, int(os.environ.get("MODEL_EXAMPLES", 4)), fleet=FanOuts)


GUARDS = {
    "a step waits for its items to stop": (
        ("lib/attempts", "job.fans_out and lib.items.are_active(job.id)", "false"),
        "before its items",
    ),
    "a retry upstream drops the list": (
        ("lib/dependents", "if generation and job.fans_out then", "if false then"),
        "an old list",
    ),
    "max_active of a step": (("lib/fan_outs", "step.max_active or math.huge", "math.huge"), "is exceeded"),
}


@pytest.mark.thorough
@pytest.mark.parametrize(("edit", "complaint"), GUARDS.values(), ids=GUARDS)
def test_the_model_notices_a_missing_guard_of_a_fan_out(own_redis, edit, complaint):
    with pytest.raises(Noticed, match=complaint):
        explore(own_redis, 300, [edit], ImpatientFanOuts)


@pytest.mark.thorough
def test_the_model_notices_pokes_that_pile_up(own_redis):
    edit = ("lib/attempts", "    lib.sensors.drop_last_poke(job)\n", "")
    with pytest.raises(Noticed, match="pokes pile up"):
        explore(own_redis, 300, [edit], ImpatientWaits)
