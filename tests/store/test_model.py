"""Interleaves everything that can be asked of the store, and judges it after each script.

A longer run: MODEL_SEED=7 MODEL_EXAMPLES=200 pytest -k promises tests/store
"""

import functools
import os
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from jobworker import ScriptError
from jobworker.job import Slice
from jobworker.store.jobs import NewJob, NewWaiter
from jobworker.store.workflows import Head, NewStep, StoredStep, WorkflowOptions
from tests.store.bench import EARLY_CONVOYS, Bench
from tests.store.invariants import ENDED, Judge, was_decided_itself
from tests.store.world import LEASE, MAX_ACTIVE, NO_PATROL, RETENTION, RULE_SETS, SINKS, World

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

connections = st.sampled_from(list(MAX_ACTIVE))
durations = st.sampled_from([None, None, 3000, 30_000])
slices = st.builds(Slice, connections, st.sampled_from([(), ("gpu",)]), durations)
new_jobs = st.fixed_dictionaries(
    {
        "key": st.sampled_from([None, None, "a", "b"]),
        "rerun": st.booleans(),
        "labels_json": st.sampled_from(
            [
                NewJob("").labels_json,  # Only the default itself is left out of a record.
                '{"team":"x"}',
                '{"team":"x","customer":"a"}',
                '{"team":"y","customer":"a"}',
                '{"customer":"b"}',
            ]
        ),
        "priority": st.integers(-1, 1),
        "delay": st.sampled_from([0, 0, 2000]),
        "retries": st.integers(0, 3),
        "retry_delay": st.sampled_from([0, 2000]),
        "run_timeout": durations,
        "deadline": st.sampled_from([None, None, None, 5000, 60_000]),
        "slices": st.none() | st.lists(slices, min_size=1, max_size=3),
    }
)
limits = st.fixed_dictionaries({"warn_after": durations, "deadline": durations})
picks = st.integers(0, 11)
whens = st.sampled_from(["succeeded", "succeeded", "ended", "ended", "none_failed", "failed"])
upstreams = st.tuples(st.lists(picks, min_size=1, max_size=3), whens)
seeds = st.integers(0, 2**32)


class Fleet(RuleBasedStateMachine):
    """Each rule is one event, after which workers make a few moves."""

    world_class, judge_class = World, Judge

    def __init__(self, redis, edits):
        super().__init__()
        self.bench = Bench(redis, [NO_PATROL, *EARLY_CONVOYS, *edits]).__enter__()
        self.store, self.world = self.bench.store, self.world_class(self.bench)
        self.judge = self.judge_class(self.world)
        self.numbers = count(1)
        self.sound = False

    def go_on(self, dice, moves=6):
        self.sound = False
        self.world.dice.seed(dice + next(self.numbers))
        self.judge.check()
        for _ in range(self.world.dice.randint(0, moves)):
            self.world.move()
            self.judge.check()
        self.sound = True

    def job(self, pick, wanted=lambda job: True):
        jobs = list(filter(wanted, self.world.jobs.values()))
        return jobs[pick % len(jobs)] if jobs else {"id": "gone", "attempt": 0}

    def store_job(self, connection, fields, waits=False, times=1, after=None):
        job = NewJob(f"job-{next(self.numbers)}", **fields)
        if after:
            self.world.after[job.id] = ids, when = after
            job.run_after({id: id for id in ids}, when)
            job.condition = self.world.dice.choice([None, None, "by chance"])
        waiter = NewWaiter(f"task-{job.id}", "{}", 4000) if waits else None
        for _ in range(times):
            self.store.jobs.create(connection, [(job, [b"{}"] * len(job.slices or [0]))], waiter)
        if waiter:
            self.world.waiting.add(waiter.task)

    def store_workflow(self, jobs, *, in_a_row=False, **limits):
        steps, name = [], f"workflow-{next(self.numbers)}"
        for connection, fields in jobs:
            job = NewJob(f"job-{next(self.numbers)}", **fields | {"key": None}, workflow=name)
            if in_a_row and steps:
                self.world.after[job.id] = [before], when = [steps[-1].job.id], "succeeded"
                job.run_after({before: before}, when)
            steps.append(NewStep(connection, job, [b"{}"] * len(job.slices or [0])))
        stored = [StoredStep(step.job.id, step.job.id, []) for step in steps]
        options = WorkflowOptions(on_end="{}", **limits)
        self.store.workflows.create(Head(name, name, None, {}, {}), "digest", stored, steps, options=options)

    @initialize(
        jobs=st.lists(st.tuples(connections, new_jobs), min_size=3, max_size=8),
        rules=st.sampled_from([*RULE_SETS, RULE_SETS[2]]),
        dice=seeds,
    )
    def begin(self, jobs, rules, dice):
        self.world.publish(rules)
        self.world.kick()
        self.store_workflow(jobs[:2])
        for connection, fields in jobs[2:]:
            self.store_job(connection, fields)
        self.go_on(dice)

    @rule(connection=connections, fields=new_jobs, waits=st.booleans(), times=st.integers(1, 2), dice=seeds)
    def create(self, connection, fields, waits, times, dice):
        self.store_job(connection, fields, waits, times)
        self.go_on(dice)

    @rule(steps=st.lists(st.tuples(connections, new_jobs, upstreams), min_size=1, max_size=3), dice=seeds)
    def create_dependents(self, steps, dice):
        for connection, fields, (some, when) in steps:
            self.judge.check()
            if self.world.jobs:
                ids = sorted({self.job(-1 - pick)["id"] for pick in some})
                self.store_job(connection, fields | {"key": None}, after=(ids, when))
        self.go_on(dice, moves=20)

    @rule(steps=st.lists(st.tuples(connections, new_jobs), min_size=2, max_size=2), limits=limits, dice=seeds)
    def create_workflow(self, steps, limits, dice):
        self.store_workflow(steps, in_a_row=dice % 2, **limits)
        self.go_on(dice)

    @rule(connection=connections, pick=picks, when=st.sampled_from(["succeeded", "ended"]), dice=seeds)
    def create_a_job_after_a_workflow(self, connection, pick, when, dice):
        """It is judged as if it ran after all the steps, of which a skipped one fails no workflow."""
        self.judge.check()
        workflow_id = self.job(pick, lambda job: "workflow" in job).get("workflow")
        if workflow := workflow_id and self.store.workflows.read(workflow_id):
            job = NewJob(f"job-{next(self.numbers)}")
            job.run_after({"whole": workflow.id}, when)
            self.world.after[job.id] = list(workflow.after), "none_failed" if when == "succeeded" else when
            self.world.after_workflow[job.id] = workflow.id
            self.store.jobs.create(connection, [(job, [b"{}"])])
        self.go_on(dice, moves=20)

    @rule(pick=picks, killed=st.booleans(), dice=seeds)
    def cancel_workflow(self, pick, killed, dice):
        workflow_id = self.job(pick, lambda job: "workflow" in job).get("workflow", "gone")
        if killed:
            self.store.workflows._request_cancel(workflow_id, 1000, None)
        elif workflow := self.store.workflows.read(workflow_id):
            self.store.workflows.cancel(workflow)
        self.go_on(dice)

    @rule(connection=connections, run_timeout=durations, dice=seeds)
    def follow_anothers_run(self, connection, run_timeout, dice):
        run = self.world.add_run(f"job-{next(self.numbers)}", 1)
        job = NewJob(run.job, run_timeout=run_timeout, endpoint=connection, remote_id=run.id)
        self.store.jobs.create(connection, [(job, [b"{}"])])
        self.go_on(dice)

    @rule(dice=seeds)
    def work(self, dice):
        self.go_on(dice, moves=40)

    @rule(seconds=st.sampled_from([1, 3, LEASE + 1, RETENTION / 2]), ticks=st.integers(0, 3), dice=seeds)
    def time_passes(self, seconds, ticks, dice):
        self.world.pass_time(seconds)
        if ticks:
            self.world.sweep()
            self.world.kick()
        self.go_on(dice, moves=20)

    @rule(pick=picks, killed=st.booleans(), dice=seeds)
    def lease_expires(self, pick, killed, dice):
        """A frozen worker goes on later, with whatever it was doing."""
        turns = self.world.turns
        busy = [turn for turn in turns if turn.calls and turn.kind == "submit" and pick < 8] or turns
        if busy:
            turn = busy[pick % len(busy)]
            turn.frozen = True
            if killed:
                turns.remove(turn)
            self.world.pass_time(LEASE + 1)
            self.world.sweep()
        self.go_on(dice, moves=20)

    @rule(pick=picks, way=st.sampled_from(["alone", "with another", "revoke"]), dice=seeds)
    def cancel(self, pick, way, dice):
        job_id = self.job(pick)["id"]
        if way == "revoke":
            self.store.waiters.revoke([job_id])
        elif way == "with another":
            self.store.jobs.cancel_many([job_id, self.job(pick + 1)["id"]], {})
        else:
            self.store.jobs.cancel(job_id)
        self.go_on(dice)

    @rule(pick=picks, spec=st.sampled_from([None, b'{"mended":1}']), dice=seeds)
    def retry(self, pick, spec, dice):
        job = self.job(pick, lambda job: not job.get("attached"))
        queued = self.store.jobs.retry(job["id"], spec)
        follows = job.get("error_kind") in ("upstream", "skipped")
        if not follows or "due:continue:dependents" not in self.judge.keys:
            assert queued == (job.get("state") in ENDED and (not follows or was_decided_itself(job)))
        self.go_on(dice)

    @rule(pick=picks, downstream=st.sampled_from([True, True, False]), dice=seeds)
    def retry_a_job_that_others_ran_after(self, pick, downstream, dice):
        started = [id for id, job in self.world.jobs.items() if job["attempt"] and id in self.world.after]
        needed = set().union(*map(self.world.upstream_of, started))
        job = self.job(pick, lambda job: job["id"] in needed and not job.get("attached"))
        seen = job["id"], job.get("sequence", 0)
        if self.store.jobs.retry_many([seen], downstream=downstream) and not downstream:
            self.world.alone.add(seen)
        self.go_on(dice, moves=20)

    @rule(pick=picks, retried=st.booleans(), dice=seeds)
    def abandon(self, pick, retried, dice):
        job = self.job(pick, lambda job: job["state"] not in ENDED)
        if self.store.jobs.abandon(job["id"]):
            self.world.abandoned.add((job["id"], job["attempt"]))
            self.judge.check()
            if retried and not job.get("attached"):
                self.store.jobs.retry(job["id"])
        self.go_on(dice, moves=20)

    @rule(pick=picks, dice=seeds)
    def attach(self, pick, dice):
        job = self.job(pick, lambda job: self.world.runs_of(job["id"], job["attempt"]))
        for run in self.world.runs_of(job["id"], job["attempt"])[:1]:
            assert self.store.jobs.attach(job["id"], run.id) == ("unknown" in job)
        self.go_on(dice)

    @rule(connection=connections, paused=st.sampled_from([False, False, True]), dice=seeds)
    def pause(self, connection, paused, dice):
        self.store.admission.set_paused(connection, paused)
        self.go_on(dice)

    @rule(rules=st.sampled_from(RULE_SETS), dice=seeds)
    def change_the_rules(self, rules, dice):
        self.judge.check()
        self.world.publish(rules)
        self.world.kick()
        self.go_on(dice, moves=20)

    @rule(pick=picks, size=st.sampled_from([None, 0, 1, 4]), dice=seeds)
    def set_a_limit(self, pick, size, dice):
        if names := sorted(self.world.rules.limits):
            self.judge.check()
            self.world.overrides[name := names[pick % len(names)]] = size
            self.store.admission.set_limit(name, size)
            self.world.kick()
        self.go_on(dice, moves=20)

    @rule(sink=st.sampled_from(SINKS), dice=seeds)
    def replay_dead_letters(self, sink, dice):
        self.store.outbox.replay(sink)
        self.world.kick()
        self.go_on(dice)

    def teardown(self):
        try:
            if self.sound:
                self.drain()
        finally:
            self.bench.__exit__()

    def drain(self):
        """With no more faults, wake-ups and ticks alone must finish everything."""
        self.world.calm = True
        for connection in MAX_ACTIVE:
            self.store.admission.set_paused(connection, False)
        for name in self.world.overrides:
            self.store.admission.set_limit(name, None)
        self.world.overrides = {}
        for _ in range(200):
            self.world.finish_turns()
            self.judge.check()
            if self.judge.all_is_gone:
                break
            self.world.pass_time(RETENTION / 4)
            for sink in SINKS:
                self.store.outbox.replay(sink)
            self.world.sweep()
            self.world.kick()
            self.judge.check()
        self.judge.check_nothing_is_left()


class Noticed(BaseException):
    """Passes Hypothesis by. It would replay the steps, and Redis pops a set in another order each time."""


def impatient(step):
    @functools.wraps(step)
    def run(*args, **options):
        try:
            return step(*args, **options)
        # The store's own table of transitions may refuse a step before the judge sees it.
        except (AssertionError, ScriptError) as error:
            raise Noticed(error) from error

    return run


class ImpatientFleet(Fleet):
    go_on = impatient(Fleet.go_on)

    def __init__(self, redis, edits):
        super().__init__(redis, edits)
        self.judge.check = impatient(self.judge.check)
        self.world.sweep = impatient(self.world.sweep)
        self.world.finish_turns = impatient(self.world.finish_turns)

    def drain(self):
        """Each of the guards shows before the end."""


class Graph(Fleet):
    """Begins with jobs that run after one another, and has its scripts tell only one dependent each."""

    def __init__(self, redis, edits):
        super().__init__(redis, [("lib/dependents", "LINKS_A_SCRIPT = 200", "LINKS_A_SCRIPT = 1"), *edits])

    @initialize(links=st.lists(st.tuples(connections, upstreams), min_size=4, max_size=7), dice=seeds)
    def begin(self, links, dice):
        self.store_workflow([("tokens", {}), ("tags", {})], in_a_row=True)
        for connection, (some, when) in links:
            self.judge.check()
            self.store_job(connection, {}, after=(sorted({self.job(pick)["id"] for pick in some}), when))
        self.go_on(dice)

    @rule(rounds=st.integers(1, 4), then_retry=st.booleans(), pick=picks, only=picks, dice=seeds)
    def work_calmly(self, rounds, then_retry, pick, only, dice):
        self.world.calm = True
        for _ in range(rounds):
            self.world.pass_time(1)
            self.world.sweep()
            self.judge.check()
            self.world.finish_turns(self.judge.check)
        self.world.calm = False
        if then_retry:
            self.retry_a_job_that_others_ran_after(pick, only > 2, dice)


class ImpatientGraph(ImpatientFleet, Graph):
    pass


def explore(redis, examples, edits=(), fleet=Fleet):
    machine = seed(int(os.environ.get("MODEL_SEED", 1)))(lambda: fleet(redis, edits))
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=examples,
            stateful_step_count=40,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_the_store_keeps_its_promises_in_any_order_of_events(own_redis):
    explore(own_redis, int(os.environ.get("MODEL_EXAMPLES", 20)))


def test_jobs_keep_their_order_and_drop_old_results_in_any_order_of_events(own_redis):
    explore(own_redis, int(os.environ.get("MODEL_EXAMPLES", 6)), fleet=Graph)


GUARDS = {
    "an unknown submit outlasts a cancel": (
        ("lib/attempts", "elseif not job.unknown and not job.lease then", "elseif not job.lease then"),
        "is an orphan|is alive beside",
    ),
    "a stop reaches a run that was being submitted": (
        ("lib/submits", "  if job.stop then\n    lib.cancel_requests.stop_run(job)\n  end\n", ""),
        "nothing will stop",
    ),
    "a call needs a lease": (
        ("submit/announce_create", "not lib.leases.holds_submit(args.lease, job)", "false"),
        "attempt that is over|two runs|waits in|not followed|orphan|a job cannot go from",
    ),
    "a slot is freed": (
        ("lib/scheduler", "call('SREM', key.slots .. job.connection, job.slot)", ""),
        "a slot is leaked",
    ),
    "max_active": (
        ("lib/admission", "    return lib.capacity.free_slots(connection)\n", "    return 99\n"),
        "max_active is exceeded",
    ),
    "a limit": (("lib/lines", "lib.pools.free_places(bucket, line) < 1 or", "false or"), "is exceeded"),
    "a job that backs off asks for its places again": (
        (
            "lib/admission",
            "elseif lib.lines.stopping_bucket(lib.rules.needs_of(job)) then",
            "elseif false then",
        ),
        "is exceeded by a job that was submitting",
    ),
    "a place is freed": (("lib/attempts", "  lib.admission.leave_limits(job)\n", ""), "place is leaked"),
    "a dependent waits": (
        ("lib/upstream", "if not lib.ENDED[job.state] then", "if job.state == 'queued' then"),
        "starts early|starts beside|waits in vain|was not brought back",
    ),
    "a retry brings dependents back": (
        ("lib/dependents", "return job.error_kind ~= 'upstream' or", "return true or"),
        "was not brought back",
    ),
    "a lane with a wake-up on its way is on the agenda": (
        ("lib/wakes", "look_at = earlier(look_at, coming_at)", ""),
        "missing from the agenda",
    ),
    "a retry reopens a workflow": (
        ("lib/jobs", "not was or lib.ENDED[was] or", "not was or"),
        "workflow|an old input",
    ),
    "a workflow tells the jobs after it": (
        (
            "lib/workflows",
            "  if needed then\n    lib.notes.note_for_dependents(id",
            "  if false then\n    lib.notes.note_for_dependents(id",
        ),
        "waits in vain|was not brought back",
    ),
    "retention takes every key": (("upkeep/sweep", "key.attempts .. id,", ""), "key has no job"),
}


@pytest.mark.thorough
@pytest.mark.parametrize(("edit", "complaint"), GUARDS.values(), ids=GUARDS)
def test_the_model_notices_a_missing_guard(own_redis, edit, complaint):
    with pytest.raises(Noticed, match=complaint):
        explore(own_redis, 300, [edit], ImpatientFleet)


GUARDS_OF_ORDER = {
    "a clean-up waits for all upstream": (
        ("lib/upstream", "elseif M.is_upstream_active(job) then", "elseif false then"),
        "starts beside a job upstream|not at all",
    ),
    "a skip is decided afresh": (
        ("lib/dependents", "return verdict == (job.decided and", "return true or (job.decided and"),
        "stays skipped",
    ),
    "a retry reaches what has run": (
        ("lib/dependents", "if not generation or", "if true or"),
        "an old input|beside its clean-up",
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize(("edit", "complaint"), GUARDS_OF_ORDER.values(), ids=GUARDS_OF_ORDER)
def test_the_model_notices_a_missing_guard_of_order(own_redis, edit, complaint):
    with pytest.raises(Noticed, match=complaint):
        explore(own_redis, 300, [edit], ImpatientGraph)
