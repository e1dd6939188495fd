"""Workers, two services, a sink and a scheduler in miniature, around the real store.

A call is a generator that does what the engine does, and yields wherever something else could come between.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from jobworker.config.scopes import Scope
from jobworker.job import CLEAN_UPS, State
from jobworker.store.calls import CallReport, Failure
from jobworker.store.cancels import CancelOutcome
from jobworker.store.dependencies import Decision
from jobworker.store.jobs import SeenJob
from jobworker.store.outcomes import StoredRun
from jobworker.store.polls import Missing, Seen, Survey, Unseen
from jobworker.store.rules import ConnectionRule, LimitRule, RuleSet
from jobworker.store.schedulers import AssignOrder, StopOrder
from jobworker.store.submits import Accepted, Postponed, Rejected

# One service honours idempotency tokens. On the other, a run can only be looked up by its tag.
MAX_ACTIVE = {"tokens": 2, "tags": 3}
ENDINGS = {"succeeded", "skipped", "failed", "cancelled", "timed_out"}
MEETS = {"succeeded": {"succeeded"}, "none_failed": {"succeeded", "skipped"}} | dict.fromkeys(
    CLEAN_UPS, ENDINGS
)
"""For each `when`, the endings that let a dependent go on."""
SINKS = ("hook", "scheduler")
SCOPES = [Scope("scheduler", ["gpu"], {}, assigns=True, opens_after=20_000)]
LEASE, SETTLE, RETENTION = 10, 8, 60
NO_PATROL = (
    "upkeep/arm_lanes",
    "local page = call(",
    "local page = redis.call('DEL', 'patrol') == 0 and {0, {}} or call(",
)
"""An edit for the bench: a patrol only on request. With so few connections, it would hide every gap."""


class Rules(NamedTuple):
    fair_by: str | None = None
    limits: dict = {}  # noqa: RUF012


BOTH, EACH_CUSTOMER = LimitRule(0, 3, ("tokens", "tags")), LimitRule(0, 1, per="customer")
RULE_SETS = [
    Rules(),
    Rules("team"),
    Rules("team", {"both": BOTH, "customer": EACH_CUSTOMER, "x": LimitRule(0, 1, labels={"team": "x"})}),
    Rules(None, {"customer": EACH_CUSTOMER, "x": LimitRule(0, 2, ("tags",), {"team": "x"})}),
    Rules("customer", {"both": LimitRule(0, 2)}),
]


@dataclass(eq=False)
class Run:
    id: str
    job: str
    attempt: int
    late: bool
    """Made by a call that the store had given up on, so it may be a second one."""
    heard_of: bool = False
    state: str = "starting"

    @property
    def live(self):
        return self.state in ("starting", "running")


@dataclass(eq=False)
class Turn:
    lease: str
    kind: str
    name: str
    calls: list = field(default_factory=list)
    frozen: bool = False
    repeating: int = 0
    """Commits whose replies it missed. It claims nothing until it has repeated them."""


class World:
    def __init__(self, bench):
        self.bench, self.store = bench, bench.store
        self.dice = random.Random(0)
        self.calm = False
        self.turns, self.runs = [], {}
        self.jobs = {}
        """The stored records as of the last check."""
        self.abandoned = set()
        self.after, self.after_workflow = {}, {}
        """The ids that each dependent runs after, and its `when`."""
        self.cleared = set()
        """The attempts of dependents whose `after` was met when a worker asked."""
        self.alone = set()
        """The changes, as (id, sequence), by which a job was retried without those downstream."""
        self.outdated = defaultdict(set)
        """For each attempt that had begun when a job upstream was retried: the ids of those jobs."""
        self.last_states = {}
        """As of the last check, also of the jobs that are gone."""
        self.asked, self.approved, self.marked = {}, {}, set()
        """The inputs of each job's last question and last approval, and the jobs that were marked."""
        self.offered, self.taken = defaultdict(dict), defaultdict(set)
        self.waiting, self.completed, self.on_ends = set(), set(), set()
        self._run_ids = count(1)
        self.rules, self.overrides = RULE_SETS[0], {}
        self.publish(self.rules)
        self.kick()

    def publish(self, rules):
        self.rules, published = rules, self.store.rules.read()
        connections = {
            name: ConnectionRule(0, size, rules.fair_by, {"x": 2} if rules.fair_by else {})
            for name, size in MAX_ACTIVE.items()
        }
        assert self.store.rules.publish(published, RuleSet(connections, rules.limits))
        self.overrides = {name: size for name, size in self.overrides.items() if name in rules.limits}

    def luck(self, usual, *unusual):
        return usual if self.calm or self.dice.random() < 0.55 else self.dice.choice(unusual)

    def move(self):
        """Some worker does the next thing that it can."""
        turn = self.dice.choice([*self.turns, None])
        if turn is None or (self.bench.wakes and self.dice.random() < 0.2):
            self._receive_wake()
        elif turn.frozen and self.dice.random() < 0.8:
            self.move()
        elif not turn.calls and self.dice.random() < 0.25:
            self._end(turn)
        elif turn.calls and (turn.repeating or turn.kind not in _SIDE_BY_SIDE or self.dice.random() < 0.75):
            self._advance(turn, self.dice.choice(turn.calls))
        else:
            self._claim(turn)

    def finish_turns(self, check=lambda: None):
        while self.bench.wakes and len(self.turns) < 20:
            self._receive_wake()
        for turn in list(self.turns):
            if not turn.calls:
                self._claim(turn)
                check()
            while turn.calls:
                self._advance(turn, turn.calls[0])
                check()
            self._end(turn)
            check()

    def pass_time(self, seconds):
        self.bench.wait(seconds)
        for turn in self.turns:
            if not turn.frozen:
                self.store.lanes.renew(turn.lease, LEASE)

    def sweep(self):
        self._arm_lanes()
        while self.store.upkeep.sweep(retention=RETENTION, patience=1):
            pass

    def kick(self):
        # A rebuild is left half done at times, as by a worker that is killed.
        while self.store.admission.tend(tick=1) and self.luck(True, True, True, False):
            pass
        caps = dict.fromkeys(SINKS, 10**6)
        self.store.outbox.kick(max_backlog=caps, at_once=["scheduler"], retention=RETENTION, patience=1)
        self.store.schedulers.tend_scopes(SCOPES, ["scheduler"], lifetime=3600, patience=1)

    def runs_of(self, job_id, attempt):
        return [run for run in self.runs.values() if (run.job, run.attempt) == (job_id, attempt)]

    def upstream_of(self, job_id):
        """The stored jobs that it runs after, directly or through other stored ones."""
        found, ahead = set(), [job_id]
        while ahead:
            ids, _ = self.after.get(ahead.pop(), ((), None))
            ahead += (new := set(ids) & self.jobs.keys() - found)
            found |= new
        return found

    def inputs_of(self, job_id):
        upstream = self.store.jobs.read(self.after.get(job_id, [()])[0])
        return {(each.record.id, each.record.sequence) for each in upstream if each}

    def is_approved(self, job_id):
        return job_id in self.approved and self.inputs_of(job_id) <= self.approved[job_id]

    def add_run(self, job_id, attempt, late=False):
        run = Run(f"run-{next(self._run_ids)}", job_id, attempt, late)
        self.runs[run.id] = run
        return run

    def _arm_lanes(self):
        """The agenda must name every lane that a look at all connections would arm."""
        redis = self.bench.redis
        began = int(redis.get("clock")) // 1000
        while self.store.upkeep.arm_lanes(patience=1):
            pass
        sent = len(self.bench.wakes)
        if not redis.exists("jobworker:bench:freed"):  # Any lane may give those out, but one is enough.
            redis.set("patrol", "once")
            self.store.upkeep.arm_lanes(patience=1)
        if int(redis.get("clock")) // 1000 == began:
            assert not self.bench.wakes[sent:], f"missing from the agenda: {self.bench.wakes[sent:]}"

    def _receive_wake(self):
        if wakes := self.bench.wakes:
            place = self.dice.randrange(len(wakes))
            fate = self.luck("once", "once", "once", "twice", "lost")
            wake = wakes[place] if fate == "twice" else wakes.pop(place)
            if fate != "lost" and (lease := self.store.lanes.begin_turn(wake, LEASE)):
                self.turns.append(Turn(lease, wake.kind, wake.name))
                self._claim(self.turns[-1])

    def _claim(self, turn):
        store, lease = self.store, turn.lease
        if turn.kind == "submit":
            claims = store.submits.claim(lease, limit=2, scopes=SCOPES)
            calls = [self._submit(turn, claim) for claim in claims]
        elif turn.kind == "poll":
            survey = self.dice.choice([None, Survey(2, 3000)])
            jobs = store.polls.claim(lease, calls=1, bulk_size=2, early=1, fill=2, survey=survey).jobs
            calls = [self._poll(turn, job) for job in jobs]
        elif turn.kind == "stop":
            calls = [self._cancel(turn, *request) for request in store.cancels.claim(lease, limit=2).items()]
        elif turn.kind == "continue":
            calls = [self._decide() if turn.name == "decisions" else self._continue(turn.name)]
        elif turn.kind == "resume":
            calls = [self._resume(turn, waiter) for waiter in self.store.waiters.claim(lease, limit=5)]
        else:
            calls = [self._deliver(turn) if turn.kind == "deliver" else self._steer(turn)]
        if self.calm or self.dice.random() < 0.95:  # else the claim's reply is lost
            turn.calls += calls

    def _advance(self, turn, call):
        if next(call, "done") == "done":
            turn.calls.remove(call)

    def _end(self, turn):
        for _ in range(self.luck(1, 2)):
            self.store.lanes.end_turn(turn.lease, again=turn.kind != "steer")
        self.turns.remove(turn)

    def _commit(self, turn, write):
        write()
        if self.luck(False, False, True):
            turn.repeating += 1
            yield
            write()
            turn.repeating -= 1

    def _calls(self, item, failed):
        if failed:
            failure = Failure("no", self.dice.choice(["job", "job", "either", "connection"]), 1, item)
            return CallReport(2000, failures=[failure])
        down = CallReport(2000, failures=[Failure("down", "connection", 1)])
        return self.luck(CallReport(2000, succeeded=True, item=item), *[None] * 6, down)

    def _submit(self, turn, claim):
        outcome = yield from self._try_to_start(turn, claim)
        if outcome:
            yield
            for run in getattr(outcome, "runs", ()):
                self.runs[run.remote_id].heard_of = True
            commit, calls = (
                self.store.submits.commit,
                self._calls(outcome.id, type(outcome) is Postponed),
            )
            yield from self._commit(turn, lambda: commit(turn.lease, [outcome], calls, first_poll=1))

    def _try_to_start(self, turn, claim):
        job, has_tokens = claim.record, turn.name == "tokens"
        about = job.id, job.attempt

        def accepted(runs):
            return Accepted(*about, [StoredRun(turn.name, run.id) for run in runs])

        if not has_tokens and (found := self.runs_of(*about)):
            return accepted(found)
        resolved = job.unknown and not has_tokens
        if resolved and claim.claimed_at < (job.settled_at or 0):
            return Postponed(*about, 1000, unknown=True)
        yield
        if job.after and not (yield from self._clear_to_start(turn, job)):
            return None
        if not self.store.submits.announce(
            turn.lease,
            job.id,
            attempt=job.attempt,
            endpoint=turn.name,
            settle=SETTLE,
            memo=None,
            resolved=resolved,
        ):
            return None
        announced = self.bench.now
        assert self._is_submitting(job), f"{job.id}: a call was allowed for an attempt that is over"
        assert not job.after or about in self.cleared, f"{job.id} starts early"
        if not (job.unknown or job.resent):
            self._check_order(job)
            assert not job.approval or self.is_approved(job.id), (
                f"{job.id} starts with no approval of its inputs"
            )
        yield

        fate = self.luck("accepted", "lost reply", "lost request", "throttled", "refused")
        earlier = self.runs_of(*about) if has_tokens else []
        if fate in ("lost request", "throttled"):
            unknown = fate == "lost request" or (job.unknown and not resolved)
            return Postponed(*about, 500, unknown, fate)
        if fate == "refused" and not earlier:
            return Rejected(*about, "no")
        in_time = self._is_submitting(job) and (
            self.jobs[job.id].get("lease") == turn.lease
            or (not has_tokens and self.bench.now < announced + SETTLE * 1000 - 10)
        )
        runs = earlier or [self.add_run(*about, late=not in_time)]
        return Postponed(*about, 500, unknown=True) if fate == "lost reply" else accepted(runs)

    def _check_order(self, job):
        def active(ids):
            return [each.record for each in self.store.jobs.read(ids) if each and not each.record.state.ended]

        assert not active(sorted(self.upstream_of(job.id))), f"{job.id} starts beside a job upstream"
        for other in active([id for id, (_, when) in self.after.items() if when in CLEAN_UPS]):
            retried = self.outdated.get((other.id, other.attempt), ())
            assert other.state == "queued" or job.id not in retried, f"{job.id} starts beside its clean-up"

    def _clear_to_start(self, turn, job):
        """Half of the time, the spec is filled in from the upstream jobs."""

        def clear(*filled):
            upstream, when = self.after[job.id]
            now = {found.record.id: found.record.outcome for found in self.store.jobs.read(upstream) if found}
            if {now.get(id) or self.last_states[id] for id in upstream} <= MEETS[when]:
                self.cleared.add((job.id, job.attempt))
            return self.store.dependencies.clear_to_start(turn.lease, job, *filled)

        clearance = clear()
        yield
        if clearance and not clearance.filled and self.dice.random() < 0.5:
            seen = self._read_upstream(job.id)
            yield
            clearance = clear(seen, b"{}")
            yield
        return clearance

    def _continue(self, lane):
        store = self.store
        chunk = store.workflows.do_next_duty if lane == "workflows" else store.dependencies.work_off_notes
        while chunk():
            yield

    def _decide(self):
        store = self.store
        for job_id in store.dependencies.undecided(2):
            [found] = store.jobs.read([job_id])
            yield
            decision = found and Decision(found.record.sequence, found.record.generation)
            if decision:
                decision.seen = [SeenJob(each.id, each.sequence) for each in self._read_upstream(job_id)]
                may_skip = found.record.condition or found.record.when == "failed"
                decision.skip = self.dice.choice([None, "false"]) if may_skip else None
                decision.error = self.luck(None, None, None, "no such output")
            for _ in range(self.dice.randint(1, 2)):  # The first reply may be lost.
                yield
                store.dependencies.decide(job_id, decision)

    def _read_upstream(self, job_id):
        """A worker reads only what is named in `after`, and so no step of a workflow that is."""
        ids = [] if job_id in self.after_workflow else self.after[job_id][0]
        return [found.record for found in self.store.jobs.read(ids) if found]

    def _is_submitting(self, job):
        [now] = self.store.jobs.read([job.id])
        return now and (now.record.state, now.record.attempt) == (State.SUBMITTING, job.attempt)

    def _poll(self, turn, job):
        run, about = self.runs[job.remote_id], (job.id, job.attempt)
        if run.live and not (self.calm and job.stop):  # in the end, only a cancel ends such a run
            wander = ("running", "running", "failed", "failed", "succeeded", "cancelled", "missing")
            run.state = "succeeded" if self.calm else self.luck(run.state, *wander)
        # As in the poll lane, any answer about a stalled job is news.
        if run.state == job.remote_state and not job.stop and not job.stalled and self.luck(True, False):
            yield
            yield from self._commit(turn, lambda: self.store.polls.reschedule(turn.lease, {job.id: 3000}))
            return
        if run.state == "missing":
            outcome = Missing(*about, "no such run")
        else:
            seen = {"word": run.state, "state": State(run.state), "error": "why", "outputs": "{}"}
            outcome = self.luck(
                Seen(*about, **seen),
                Seen(*about, **seen, held="no capacity"),
                Seen(*about, **seen, stop=self.dice.choice(["remote", "refused", None, None])),
                Unseen(*about, "no answer"),
            )
        yield
        commit, outcome.wait = self.store.polls.commit, self.dice.choice([1000, 3000])
        calls = self._calls(job.id, type(outcome) is Unseen)
        yield from self._commit(turn, lambda: commit(turn.lease, [outcome], calls, settle=SETTLE))

    def _cancel(self, turn, text, request):
        if self.luck(False, False, True):
            done = CancelOutcome(text, "no answer", again_in=1000)
        elif request.kind == "discard":
            assert not self.runs[request.remote_id].live, "a live run is discarded"
            done = CancelOutcome(text)
        elif request.kind == "look":
            others = [
                run for run in self.runs_of(request.job_id, request.attempt) if run.id != request.remote_id
            ]
            done = CancelOutcome(text, runs=[StoredRun(turn.name, run.id) for run in others])
        else:
            run = self.runs[request.remote_id]
            if request.kind == "stray" and run.live:
                followed = self.jobs.get(run.job, {})
                assert followed.get("remote_id") != run.id, f"{run.id} is its job's own, and no stray"
            if run.live and (
                request.kind == "stray" or self.luck(True, False)
            ):  # a service may drop a cancel
                run.state = "cancelled"
            done = CancelOutcome(text, again_in=5000 if request.kind == "stop" else None)
        yield
        commit, calls = self.store.cancels.commit, self._calls(text, done.problem)
        yield from self._commit(turn, lambda: commit(turn.lease, [done], calls, first_poll=1))

    def _resume(self, turn, waiter):
        waiters = self.store.waiters
        if waiter.record:
            assert waiter.record.state.ended
            yield from self._commit(turn, lambda: waiters.note_stage(turn.lease, waiter.task, 1))
            (self.on_ends if waiter.is_on_end else self.completed).add(waiter.task)
            yield
            yield from self._commit(turn, lambda: waiters.finish(turn.lease, waiter.task))
        else:
            yield from self._commit(turn, lambda: waiters.postpone(turn.lease, waiter.task, 3600))

    def _deliver(self, turn):
        outbox = self.store.outbox
        page = outbox.read(turn.lease, limit=1000 if self.calm else self.dice.randint(1, 8))
        if not page or not page.records:
            return
        yield
        refused = self.luck(False, False, True)
        records = page.records[:1] if refused else page.records
        events = [(record.id, record.sequence) for record in records]
        self.offered[turn.name].update(dict.fromkeys(events))
        where = turn.lease, page.source, page.first + len(records)
        if refused:
            yield
            yield from self._commit(turn, lambda: outbox.bury(*where, refused=records[0], error="no"))
        else:
            self.taken[turn.name].update(events)
            yield
            yield from self._commit(turn, lambda: outbox.commit(*where, accepted=records[-1]))

    def _steer(self, turn):
        """Unless it is calm, the scheduler also gives orders that are wrong."""
        rounds = self.store.schedulers
        if rounds.begin(turn.lease, list(MAX_ACTIVE)) is None:
            return
        orders = []
        for job in self.jobs.values():
            if job.get("scheduler") or self.luck(False, False, False, True):
                slices = job.get("slices") or [job]
                number = self.dice.randrange(len(slices))
                connection = self.luck(slices[number]["connection"], *MAX_ACTIVE)
                slot = f"{connection}#{self.dice.randint(1, 3)}"
                orders.append(AssignOrder(job["id"], number, connection, slot))
        yield
        yield from self._commit(turn, lambda: rounds.assign(turn.lease, orders, 0))
        if self.jobs and self.luck(False, True):
            job = self.dice.choice(list(self.jobs.values()))
            order = StopOrder(job["id"], job["attempt"], self.luck("preempted", "preempted", "scheduler"))
            yield
            yield from self._commit(turn, lambda: rounds.stop(turn.lease, [order], 0))


_SIDE_BY_SIDE = ("submit", "poll", "stop")
