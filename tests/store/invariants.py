"""What must hold of the stored keys and the services' runs between any two scripts."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

from jobworker.job import TRANSITIONS
from tests.store.world import MAX_ACTIVE, MEETS, SINKS

ENDED = {"succeeded", "failed", "cancelled", "timed_out"}
HAS_RUN = {"starting", "running"}
ACTIVE = {"submitting", *HAS_RUN}
BY_HAND = ("retry on request", "reopened on request")
FOR_GOOD = (
    "format",
    "order",
    "connections",
    "ticks",
    "counters",
    "audit",
    "lane",
    "outbox-head",
    "sinks",
    "at-once",
    "rules",
    "sizes",
    "overrides",
    "ruled",
    "rescans",
)
OF_A_JOB = (
    "spec",
    "later-specs",
    "outputs",
    "history",
    "attempts",
    "strays",
    "waiters",
    "revoked",
    "completed",
    "on-end",
    "after",
    "after-names",
    "unlinked",
    "behind",
    "filled",
    "for-each",
    "items",
    "item",
)


class Judge:
    def __init__(self, world):
        self.world = world
        self.events, self._workflow_events = defaultdict(list), defaultdict(list)
        self._seen, self._placed, self._retried = 0, set(), set()

    def check(self):
        self.keys = {name: value for name, (_, value) in self.world.bench.dump().items()}
        self.families = defaultdict(dict)
        for name, value in self.keys.items():
            family, _, rest = name.partition(":")
            self.families[family][rest] = value
        self.before = self.world.jobs
        self.jobs = self.world.jobs = {id: json.loads(text) for id, text in self.families["job"].items()}
        self.world.last_states |= {id: outcome_of(job) for id, job in self.jobs.items()}
        self._each_change_is_legal_and_told_once()
        self._a_retry_replaces_the_results_downstream_and_no_others()
        self._indexes_match_records()
        self._each_job_waits_in_one_place()
        self._slots_are_neither_leaked_nor_exceeded()
        self._limits_hold()
        self._lines_and_convoys_add_up()
        self._no_place_leaks()
        self._timers_and_stops_are_pending()
        self._runs_are_single_and_followed()
        self._dependents_stand_as_their_upstream_jobs_do()
        self._workflows_stand_as_their_jobs_do()

    def check_nothing_is_left(self):
        world = self.world
        assert not [name for name in self.keys if self._is_left_over(name)], "keys outlive retention"
        orphans = [
            run
            for run in world.runs.values()
            if run.live and (run.heard_of or not run.late) and (run.job, run.attempt) not in world.abandoned
        ]
        assert not orphans, "orphans"
        assert world.completed == world.waiting, "a waiter was never completed"
        endings = [event for events in self._workflow_events.values() for event in events if event != "late"]
        assert len(world.on_ends) == len(endings), "a workflow's on_end was not sent once for each ending"
        every = {(id, event[0]) for id, events in self.events.items() for event in events}
        for sink in SINKS:
            assert world.taken[sink] == every, f"{sink} missed changes"
        firsts = defaultdict(list)
        for job_id, sequence in world.offered["hook"]:
            firsts[job_id].append(sequence)
        assert all(order == sorted(order) for order in firsts.values()), "first deliveries are out of order"

    @property
    def all_is_gone(self):
        return not any(map(self._is_left_over, self.keys))

    @staticmethod
    def _is_left_over(name):
        return name.partition(":")[0] not in FOR_GOOD and name not in ("gates", "due:steer:scheduler")

    def _members(self, family):
        return {(name, member) for name, members in self.families[family].items() for member in members}

    def _each_change_is_legal_and_told_once(self):
        head, outbox = int(self.keys.get("outbox-head", 0)), self.keys.get("outbox", [])
        assert head <= min(int(self.keys[f"lane:deliver:{sink}"]["cursor"]) for sink in SINKS)
        for event in map(json.loads, outbox[self._seen - head :]):
            told, change = self.events[event["id"]], (event["sequence"], event["state"], event["attempt"])
            if event.get("about") == "workflow":
                assert event["sequence"] == len(told) + 1, f"a workflow's event is lost or doubled: {event}"
                self._workflow_events[event["id"]].append(event["event"])
            if event.get("event") == "approval":
                assert change == told[-1], "a question was told apart from its change"
                self.world.asked[event["id"]] = self.world.inputs_of(event["id"])
            elif "\n" in event.get("held", ""):  # A stuck job, with a remedy.
                assert (change, event["state"] in ENDED) == (told[-1], False)
            else:
                told.append(change)
        self._seen = head + len(outbox)
        for id, job in self.jobs.items():
            entries = json.loads(f"[{','.join(self.keys[f'history:{id}'])}]")
            history = [(entry[0], entry[1], entry[3]) for entry in entries]
            are_pokes = ["not_yet" in json.loads(text) for text in self.keys.get(f"attempts:{id}", ())]
            assert not any(map(all, pairwise(are_pokes))), "pokes pile up"
            if "dropped_pokes" in job:
                self._only_old_pokes_are_dropped(job, history)
                continue
            assert history == self.events[id], (
                f"the outbox and the history differ: {entries} {self.events[id]}"
            )
            assert history[-1] == (job["sequence"], job["state"], job["attempt"])
            assert len(history) == job["sequence"]
            for old, new in pairwise(entries):
                assert new[1] in TRANSITIONS[old[1]], f"illegal change: {history}"
                assert (new[0], new[3]) == (old[0] + 1, old[3] + (new[1] == "submitting"))
                assert old[1] not in ENDED or new[4] in (
                    *BY_HAND,
                    "an upstream job runs again",
                    "an item runs again",
                )
            assert job.get("retried", 0) <= job.get("retries", 0)
            filed = [json.loads(text)["attempt"] for text in self.keys.get(f"attempts:{id}", ())]
            assert filed == list(range(1, len(filed) + 1))
            assert job["attempt"] - len(filed) in ({0} if job["state"] == "queued" else {0, 1})
        for id, old in self.before.items():
            new = self.jobs.get(id)
            assert new or old["state"] in ENDED, "a job vanished"
            if new and old["state"] not in ENDED and old.get("stop") == "cancel":
                assert new.get("stop") == "cancel", "a cancel was forgotten"

    def _only_old_pokes_are_dropped(self, job, history):
        filed = [json.loads(text) for text in self.keys[f"attempts:{job['id']}"]]
        dropped = set(range(1, filed[-1]["attempt"])) - {each["attempt"] for each in filed}
        assert len(dropped) == job["dropped_pokes"]
        assert job["attempt"] - filed[-1]["attempt"] in ({0} if job["state"] == "queued" else {0, 1})
        told = self.events[job["id"]]
        assert [sequence for sequence, _, _ in told] == list(range(1, job["sequence"] + 1))
        assert history == [change for change in told if change in history or change[2] not in dropped]
        assert all(
            state == "queued" or state in ENDED or attempt not in dropped for _, state, attempt in history
        )

    def _a_retry_replaces_the_results_downstream_and_no_others(self):
        world, notes = self.world, {}
        for id, old in self.before.items():
            if old["state"] in ENDED and self.jobs.get(id, old)["sequence"] > old["sequence"]:
                entries = map(json.loads, self.keys[f"history:{id}"])
                notes[id] = next(entry[4] for entry in entries if entry[0] > old["sequence"])
        by_hand = {id for id, note in notes.items() if note in BY_HAND}
        retried = {id for id in by_hand if (id, self.before[id]["sequence"]) not in world.alone}
        for id, old in self.before.items() if retried else ():
            if old["state"] != "queued" and (causes := world.upstream_of(id) & retried):
                world.outdated[id, old["attempt"]] |= causes
        for id in notes.keys() - by_hand:
            old = self.before[id]
            assert old.get("error_kind") not in ("cancel", "lost", "abandoned"), f"{old} was to stay ended"
            never_ran = old.get("error_kind") == "upstream"
            assert never_ran or "only_asks" in old or world.upstream_of(id) & self._retried.union(retried), (
                f"{id} runs twice"
            )
            if old["state"] == "succeeded" and "remote_id" in old:
                assert (id, old["attempt"]) in world.outdated, f"{id} runs twice"
        self._retried |= retried
        if "due:continue:dependents" not in self.keys:
            for id, job in self.jobs.items():
                if job["state"] == "succeeded" and "remote_id" not in job:  # A person has said so.
                    is_current = "only_asks" not in job or id in world.marked or world.is_approved(id)
                    assert is_current, f"{id} keeps an approval of old inputs"
                elif (id, job["attempt"]) in world.outdated:
                    assert job["state"] != "succeeded", f"{id} keeps a result from an old input"
                    assert job["state"] not in ACTIVE or "stop" in job, f"{id} goes on with an old input"

    def _indexes_match_records(self):
        jobs = self.jobs.items()
        assert self._members("index") == {(f"{job['connection']}:{outcome_of(job)}", id) for id, job in jobs}
        assert set(self.keys.get("ids", ())) == self.jobs.keys()
        assert set(self.keys.get("ended", ())) == {id for id, job in jobs if job["state"] in ENDED}
        assert {id for _, id in self._members("label")} == {id for id, job in jobs if "labels_json" in job}
        assert sorted(self.families["key"].values()) == [id for id, job in jobs if "key" in job]
        assert set(self.keys.get("with-strays", ())) == set(self.families["strays"])
        owners = {*self.jobs, *self.families["workflow"]}
        for family in OF_A_JOB:
            assert self.families[family].keys() <= owners, f"a {family} key has no job"

    def _each_job_waits_in_one_place(self):
        leases = self.keys.get("leases", {})
        assert {lease for _, lease in self._members("turns")} == set(leases)
        assert self.families["claims"].keys() <= leases.keys(), "claims that no sweep would free"
        places = defaultdict(list)
        for connection, member in self._members("queue"):
            places[member[16:]].append(f"queue:{connection}")
        for connection, id in self._members("delayed"):
            places[id].append(f"queue:{connection}")
        for connection, id in (*self._members("lined"), *self._members("admitted")):
            places[id].append(
                f"{'submit' if self.jobs[id]['state'] == 'submitting' else 'queue'}:{connection}"
            )
        for connection, id in self._members("waiting"):
            places[id].append(f"queue:{connection}")
        for scheduler, id in self._members("parked"):
            places[id].append(f"parked:{scheduler}")
        assert self._members("backoff") <= self._members("failures"), "a back-off has no failure"
        hasty = self._members("due") & self._members("failures")
        assert not hasty, f"a failed call is not backed off from: {hasty}"
        assert "damaged" not in self.keys, "a script failed"
        for lane, item in (*self._members("due"), *self._members("backoff")):
            if lane not in ("continue:decisions", "continue:fan-outs"):  # They only ask for a look.
                places[item].append(lane)
        for lease, item in self._members("claims"):
            # A submit's claim counts only while the record names its lease.
            if not lease.startswith("submit:") or self.jobs.get(item, {}).get("lease") == lease:
                places[item].append(lease.rpartition(":")[0])
        for id, job in self.jobs.items():
            state = job["state"]
            line = {"queued": "queue", "submitting": "submit"}.get(state, "poll")
            home = f"parked:{job['scheduler']}" if "scheduler" in job else f"{line}:{job['connection']}"
            assert places[id] == ([] if state in ENDED else [home]), f"{job} waits in {places[id]}"
        released = {task for _, task in self._members("unclaimed")}
        for task in self.families["waiter"]:
            assert places[task] or task in released, f"waiter {task} is lost"
        self.requests = [json.loads(item) for item in places if item.startswith("[")]

    def _slots_are_neither_leaked_nor_exceeded(self):
        held = [(job["connection"], job["slot"]) for job in self.jobs.values() if "slot" in job]
        assert sorted(self._members("slots")) == sorted(held), "a slot is leaked or shared"
        for connection, limit in MAX_ACTIVE.items():
            own = [job for job in self.jobs.values() if job["connection"] == connection]
            assert all(job["state"] in ACTIVE for job in own if "slot" in job)
            started = [job for job in own if job["state"] in ACTIVE and not job.get("attached")]
            assert len(started) <= limit, "max_active is exceeded"

    def _buckets_of(self, job):
        labels = json.loads(job.get("labels_json", "{}"))
        return {
            f"{name}={labels[limit.per] if limit.per else ''}"
            for name, limit in self.world.rules.limits.items()
            if job["connection"] in (limit.connections or MAX_ACTIVE)
            and limit.labels.items() <= labels.items()
            and limit.per in (None, *labels)
        }

    def _holders(self):
        """The buckets of each job whose run may be alive, or is about to be made."""
        return {
            id: self._buckets_of(job)
            for id, job in self.jobs.items()
            if job["state"] in HAS_RUN or "unknown" in job or "lease" in job
        }

    def _limits_hold(self):
        """A job without a run must fit when it is claimed, assigned or given its places again.

        One that is submitting and has kept its places may go on, also if the limit has been lowered since.
        """
        placed_before, self._placed = self._placed, {id for _, id in self._members("placed")}
        holders = self._holders()
        for id, job in self.jobs.items():
            old = self.before.get(id, job)
            was_under_way = "lease" in old or "unknown" in old or "unknown" in job
            kept_its_places = old["state"] == "submitting" and id in placed_before
            goes_on = job["state"] == "submitting" and ("lease" in job or id in self._placed)
            for bucket in self._buckets_of(job) if goes_on and not (was_under_way or kept_its_places) else ():
                name = bucket.partition("=")[0]
                size = self.world.overrides.get(name)
                size = self.world.rules.limits[name].max_active if size is None else size
                others = sum(bucket in buckets for other, buckets in holders.items() if other != id)
                assert others < size, f"limit {bucket} is exceeded by a job that was {old['state']}"

    def _lines_and_convoys_add_up(self):
        lined = {id for _, id in self._members("lined")}
        assert {member[16:] for _, member in self._members("line")} == lined
        assert set(self.keys.get("lines", ())) == set(self.families["line"])
        assert sorted(member[16:] for _, member in self._members("heads")) == sorted(self.families["line"])

        convoys = {id: json.loads(text) for id, text in self.keys.get("convoys", {}).items()}
        demand, jobs, waiting, ranked = Counter(), Counter(), Counter(), set()
        for line in map(json.loads, self.keys.get("lines", {}).values()):
            size, pool = len(self.families["line"][line["id"]]), line["pool"]
            demand.update((line["connection"], bucket) for bucket in line["buckets"])
            if convoy := convoys[line["convoy"]] if "convoy" in line else None:
                jobs[convoy["id"]] += size
                pool = convoy["pool"]
            for ranker in (convoy["connection"], *convoy["buckets"]) if convoy else [pool]:
                state = self.families["pool"][ranker]
                score = int(state.get(f"use:{line['share']}", 0)) / line["weight"]
                ranked.add((line.get("convoy", "") + ranker, state[f"entry:{line['share']}"], score))
            if "=" in pool:
                waiting[f"waiting:{pool.partition('=')[0]}"] += size
        shares, counts = self.families["shares"], self.families["demand"]
        assert ranked == {(name, entry, shares[name][entry]) for name, entry in self._members("shares")}
        assert demand == {
            (name, bucket): int(counts[name][bucket]) for name, bucket in self._members("demand")
        }
        assert jobs == {id: convoy["jobs"] for id, convoy in convoys.items()}
        use = self.keys.get("limit-use", {})
        assert waiting == {name: int(count) for name, count in use.items() if name.startswith("waiting:")}

    def _no_place_leaks(self):
        if "rebuilds" in self.keys:
            return
        admitted, use = {id for _, id in self._members("admitted")}, self.keys.get("limit-use", {})
        for pool, id in self._members("places"):
            job = self.jobs.get(id, {})
            assert job.get("state") in ACTIVE or id in admitted, f"a place is leaked: {pool} {job}"
        for id, buckets in self._holders().items():
            assert all(id in self.keys.get(f"places:{bucket}", ()) for bucket in buckets), (
                f"{id} is not counted"
            )
        for name in self.world.rules.limits:
            places = [pool for pool, _ in self._members("places") if pool.startswith(f"{name}=")]
            assert int(use.get(f"active:{name}", 0)) == len(places)

    def _timers_and_stops_are_pending(self):
        timers = self.keys.get("timers", {}) | self.keys.get("run-timers", {})
        assert all(self.jobs[id]["state"] not in ENDED for id in timers)
        for id, job in self.jobs.items():
            if job["state"] in ENDED:
                continue
            if "stop" not in job:
                ends = [job.get("deadline_at"), job.get("slice_ends")]
                if job["state"] in HAS_RUN and "run_timeout" in job:
                    ends.append(job["submitted_at"] + job["run_timeout"])
                assert timers.get(id) == min(filter(None, ends), default=None), f"wrong timer for {job}"
            elif job["state"] in HAS_RUN:
                stops = [request[4] for request in self.requests if request[0] == "stop"]
                assert job["remote_id"] in stops, f"nothing will stop the run of {job}"

    def _dependents_stand_as_their_upstream_jobs_do(self):
        """A dependent may lag while notes wait. An upstream job that is gone counts by its last change."""
        for id, (upstream, when) in self.world.after.items():
            if not (job := self.jobs.get(id)):
                continue
            states = {self.world.last_states[other] for other in upstream}
            is_quiet = all(self.jobs[other]["state"] in ENDED for other in self.world.upstream_of(id))
            is_met = is_quiet and states <= MEETS[when]
            is_unmet = bool(states & (ENDED - MEETS[when]))
            is_skipped = is_quiet and not is_met and not is_unmet
            is_undecided = ("condition" in job or when == "failed") and "decided" not in job
            # The create call judges an approval. An attempt outlasts a decision that is taken back.
            had_begun = self.before.get(id, {}).get("state") in ACTIVE
            may_go_on = "stale" in job or "approval" in job or (had_begun and "asked" not in job)
            assert not (is_undecided and job["state"] in ACTIVE) or may_go_on, f"{job} runs undecided"
            if id in self.world.after_workflow:
                is_unmet = is_unmet and states <= ENDED | {"skipped"}
            if job["state"] not in ENDED and self.before.get(id, job)["state"] not in ENDED:
                dropped = set(upstream) & self.before.keys() - self.jobs.keys()
                assert not dropped, f"{id} still needs {dropped}"
            if "due:continue:dependents" in self.keys:
                continue
            if "held_back" in job or ("item_of" in job and job["state"] in ENDED):  # Its fan-out decides.
                continue
            if job["state"] == "queued":
                assert not is_unmet, f"{id} waits in vain"
                assert not is_skipped, f"{id} waits in vain, behind a skip"
                if "question" in job:
                    assert is_met, f"{id} asks too early"
                    continue
                if is_met and (is_undecided or ("approval" in job and "decided" not in job)):
                    assert id in self.keys.get("due:continue:decisions", ()), f"nothing will decide {id}"
                    continue
                assert ("waits_for" in job) != is_met, f"{id} waits in vain, or not at all: {states}"
            elif job["state"] in ENDED and job.get("error_kind") == "upstream":
                assert is_unmet, f"{id} was not brought back"
            elif outcome_of(job) == "skipped":
                assert is_met if was_decided_itself(job) else is_skipped, f"{id} stays skipped"

    def _workflows_stand_as_their_jobs_do(self):
        for id, workflow in self.families["workflow"].items():
            states = {outcome_of(self.jobs[job_id]) for _, job_id, _ in json.loads(workflow["steps"])}
            if states - ENDED - {"skipped"}:
                expected = "running"
            elif states & {"failed", "timed_out"}:
                expected = "failed"
            else:
                expected = "cancelled" if "cancelled" in states else "succeeded"
            if f"workflow:{id}" in self.keys.get("due:continue:dependents", {}):
                continue
            assert workflow["state"] == expected, f"workflow {id} is {workflow['state']} with {states}"
            last_told, due = self._workflow_events[id][-1:], self.keys.get("due:continue:workflows", {})
            if expected in ENDED:
                assert last_told == [expected], f"the ending of workflow {id} was not told"
                assert not {"stop", f"stop:{id}", f"late:{id}"} & {*workflow, *due}, f"{id} has a timer left"
                continue
            if "warn_after" in workflow:
                assert f"late:{id}" in due or last_told == ["late"], f"workflow {id} would never be late"
            if "deadline" in workflow or "stop" in workflow:
                steps = (self.jobs[job_id] for _, job_id, _ in json.loads(workflow["steps"]))
                is_stopping = all(job["state"] in ENDED or "stop" in job for job in steps)
                assert f"stop:{id}" in due or is_stopping, f"nothing will stop workflow {id}"

    def _runs_are_single_and_followed(self):
        """Where a call came late there may be a stray for a while, so only the end judges those jobs."""
        runs = self.world.runs.values()
        doubtful = {(run.job, run.attempt) for run in runs if run.late} | self.world.abandoned
        paid = [(run.job, run.attempt) for run in runs if not run.late]
        assert len(paid) == len(set(paid)), "one attempt has two runs"
        for run in runs:
            if run.live and (run.job, run.attempt) not in doubtful:
                job = self.jobs[run.job]
                assert job["state"] in ACTIVE, f"{run} is an orphan"
                assert job["attempt"] == run.attempt, f"{run} is alive beside a later attempt"
                assert job.get("unknown") or job.get("remote_id") == run.id, f"{run} is not followed"


def outcome_of(job):
    return "skipped" if job.get("error_kind") == "skipped" else job["state"]


def was_decided_itself(job):
    return outcome_of(job) == "skipped" and "decided" in job
