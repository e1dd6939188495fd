"""Jobs that wait for a person's answer."""

import asyncio
import json

import pytest

from jobworker import AsyncClient, InvalidOption, InvalidSpec, WrongState
from jobworker.testing import Kit, failure, running, success
from tests.support.workflows import step

QUESTION = "Publish ${after.build.outputs.rows} rows?"


def night(kit, **steps):
    kit.script("etl", success({"rows": 7}), success({"rows": 8}), name="build")
    flow = kit.client.submit_workflow({"name": "night", "steps": {"build": step(), **steps}})
    kit.drain()
    return flow.refresh().jobs


def with_a_gate(kit, **more):
    publish = step("build", "ok", connection="ml", spec={"rows": "${after.build.outputs.rows}"}, **more)
    return night(kit, ok={"approval": QUESTION, "after": "build"}, publish=publish)


def asked(kit):
    return [each.question for each in kit.workflow_notifications if each.event == "approval"]


def test_a_job_waits_with_no_slot_until_it_is_approved_and_says_by_whom():
    with Kit({"connections": {"here": {"kind": "shell", "max_active": 1}}}) as kit:
        job = kit.client.submit("here", {"command": ["true"]}, approval="Go?")
        assert job.waiting_for == "approval: Go?"
        assert kit.client.submit("here", {"command": ["true"]}).wait().state == "succeeded"
        assert (job.refresh().state, job.attempt, job.question, asked(kit)) == ("queued", 0, "Go?", ["Go?"])
        assert not kit.client.store.inspection.run(repair=False).flaws
        kit.advance("1h")
        assert (job.approve().question, job.wait().state, job.attempt) == (None, "succeeded", 1)
        [answer] = [change for change in job.history() if change.note == "approved"]
        assert "@" in answer.by
        assert [(each.action, each.target) for each in kit.client.audit()] == [("approve", job.id)]
        assert kit.client.report().total.max_queue_seconds < 60


def test_a_rejection_cancels_what_needs_it_and_a_retry_asks_again(kit):
    jobs = with_a_gate(kit)
    ok = jobs["ok"].reject()
    assert (ok.state, ok.error_kind, ok.error) == (
        "cancelled",
        "rejected",
        f"rejected by {ok.history()[-1].by}",
    )
    flow = kit.client.get_workflow(ok.workflow)
    assert (flow.state, flow.jobs["publish"].error_kind) == ("cancelled", "upstream")
    with pytest.raises(WrongState, match="no longer waits"):
        ok.approve()
    flow.retry()
    kit.drain()
    ok.approve()
    assert (flow.wait().state, len(asked(kit))) == ("succeeded", 2)


def test_a_step_that_is_only_a_question_makes_no_run_and_counts_under_what_it_holds_back(kit):
    jobs = with_a_gate(kit)
    assert (jobs["ok"].question, jobs["ok"].connection) == ("Publish 7 rows?", "ml")
    kit.client.pause("ml")
    assert (jobs["ok"].approve().state, jobs["ok"].attempt) == ("succeeded", 0)
    with pytest.raises(InvalidOption, match="only a question"):
        jobs["ok"].retry({"job_id": 1})


def test_the_spec_of_a_question_is_not_checked_by_its_connection():
    with Kit({"connections": {"here": {"kind": "shell"}}}) as kit:
        steps = {"ok": {"approval": "Go on ${params.day}?"}}
        night = {"name": "night", "params": {"day": 31}, "defaults": {"connection": "here"}, "steps": steps}
        ok = kit.client.submit_workflow(night).jobs["ok"].refresh()
        assert (ok.question, ok.approve().state) == ("Go on 31?", "succeeded")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"connection": "etl", "approval": "Go?"}, "spec is missing"),
        ({"approval": "Go?"}, "every step is only a question"),
        (step(approval="${after.biuld.id}?"), "approval: .* not named in `after`"),
        (step(approval=""), "approval"),
        (step(approval=True), "approval"),
    ],
)
def test_mistakes_are_refused_at_the_submit(kit, table, complaint):
    with pytest.raises((InvalidSpec, InvalidOption), match=complaint):
        kit.client.submit_workflow({"name": "night", "steps": {"ok": table}})


def test_a_question_with_a_missing_value_fails_and_a_skipped_step_asks_nobody(kit):
    jobs = night(
        kit,
        typo=step("build", approval="${after.build.outputs.rwos}?"),
        skipped=step("build", approval="Go?", **{"if": "after.build.outputs.rows > 9"}),
    )
    assert (jobs["typo"].state, jobs["skipped"].error_kind, asked(kit)) == ("failed", "skipped", [])
    assert "Did you mean 'rows'" in jobs["typo"].error


def test_an_answer_needs_an_open_question(kit):
    kit.script("etl", running())
    first = kit.client.submit("etl", {})
    job = kit.client.submit("etl", {}, after=first, approval="Go?")
    for answer in (job.approve, job.reject):
        with pytest.raises(WrongState, match=f"has not asked yet: it waits for job {first.id}"):
            answer()
    with pytest.raises(WrongState, match="asks nothing"):
        first.approve()
    with pytest.raises(InvalidOption, match="no after or approval"):
        kit.client.attach("etl", "7", approval="Go?")


def test_the_deadline_ends_the_wait_even_before_a_sweep_has_seen_it(kit):
    job = kit.client.submit("etl", {}, approval="Go?", deadline="1h")
    kit._world.skip_to(kit._world.now + 3_600_001)
    with pytest.raises(WrongState, match="too late"):
        job.approve()
    assert (job.wait().state, job.attempt, job.question) == ("timed_out", 0, None)
    assert "nobody answered" in job.error


def test_retries_and_pokes_keep_an_approval_but_a_retry_by_hand_does_not(kit):
    kit.script("etl", failure())
    job = kit.client.submit("etl", {}, approval="Go?", retries=2, delay="1h")
    assert job.approve().waiting_for.startswith("its delay")
    assert (job.wait().attempt, len(asked(kit))) == (3, 1)
    job.retry({"mended": True})
    kit.drain()
    assert (job.refresh().attempt, job.question) == (3, "Go?")


@pytest.mark.parametrize("downstream", [True, False])
@pytest.mark.parametrize("stage", ["asking", "delayed", "running"])
def test_an_approval_for_old_inputs_lets_no_new_ones_through(kit, stage, downstream):
    kit.script("etl", failure(after="1h"), success(), name="publish")
    spec = {"rows": "${after.build.outputs.rows}"}
    jobs = night(kit, publish=step("build", spec=spec, approval=QUESTION, retries=1, delay="1m"))
    publish = jobs["publish"]
    if stage != "asking":
        publish.approve()
    if stage == "running":
        kit.advance("5m")
    attempts = kit.client.get(publish.id).attempt
    jobs["build"].retry(downstream=downstream)
    kit.drain()
    if stage == "asking":
        with pytest.raises(WrongState, match="has asked anew.*Publish 8 rows"):  # noqa: RUF043
            publish.approve()
    assert (publish.refresh().attempt, asked(kit)) == (attempts, ["Publish 7 rows?", "Publish 8 rows?"])
    assert (publish.approve().wait().state, publish.spec) == ("succeeded", {"rows": "8"})


@pytest.mark.parametrize(("answer", "downstream"), [("approve", True), ("approve", False), ("reject", True)])
def test_a_question_that_was_answered_is_asked_again_about_new_inputs(kit, answer, downstream):
    jobs = with_a_gate(kit, delay="1h")
    getattr(jobs["ok"], answer)()
    jobs["build"].retry(downstream=downstream)
    kit.drain()
    assert (jobs["ok"].refresh().question, jobs["publish"].refresh().attempt) == ("Publish 8 rows?", 0)


def test_with_asyncio(kit):
    async def answer():
        yes, no = [await AsyncClient().submit("etl", {}, approval="Go?") for _ in range(2)]
        return (await (await yes.approve()).wait()).state, (await no.reject()).error_kind

    assert asyncio.run(answer()) == ("succeeded", "rejected")


def test_on_the_command_line(kit, shell):
    yes, no = (
        shell.run("submit", "etl", "-", "--approval", "Go\x1b[2J?", stdin="{}").stdout.strip()
        for _ in range(2)
    )
    status = shell.run("status", yes).stdout
    assert f"jobworker approve {yes}" in status
    assert "Would approve it" in shell.run("approve", yes, "--dry-run").stderr
    approved = shell.run("approve", yes[:8])
    assert ("asks: Go" in approved.stderr, "\x1b" in approved.stderr + status) == (True, False)
    assert "no longer waits" in shell.run("approve", yes, status=2).stderr
    assert json.loads(shell.run("reject", no, "--json").stdout)["error_kind"] == "rejected"


def test_a_dry_run_shows_what_would_wait(kit, shell):
    steps = {"look": step(poke_interval="1m"), "ok": {"approval": "Go?", "after": "look"}}
    (shell.folder / "night.json").write_text(json.dumps({"name": "night", "steps": steps}))
    look, ok = map(json.loads, shell.run("workflow", "submit", "night.json", "--dry-run").stdout.splitlines())
    assert (look["poke_interval"], ok["approval"], ok["spec"]) == (60, "Go?", None)
    assert "somebody approves: Go?" in kit.client.preview("etl", {}, approval="Go?").warnings[-1]


def test_a_fan_out_asks_once_and_again_before_it_reads_new_inputs(kit):
    kit.script("ml", running())
    spec = {"rows": "${after.build.outputs.rows}"}
    jobs = night(kit, load=step("build", connection="ml", spec=spec, for_each=[1, 2], approval=QUESTION))
    jobs["load"].approve()
    kit.drain()
    assert ([item.state for item in jobs["load"].refresh().items()], len(asked(kit))) == (["running"] * 2, 1)
    jobs["build"].retry(downstream=False)
    kit.drain()
    assert (jobs["load"].refresh().question, kit.client.list(state="running")) == ("Publish 8 rows?", [])
