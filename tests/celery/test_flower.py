import json
import re
import signal
from base64 import b64decode

import pytest
import redis
import requests
from celery import Celery
from playwright.sync_api import expect

import jobworker
from jobworker.celery.flower import buttons
from jobworker.processes import JOBWORKER
from jobworker.simulators.ports import free_port
from jobworker.simulators.service import FOREVER, Plan
from tests.support.browser import chromium
from tests.support.fleet import CELERY
from tests.support.waiting import eventually

USER, PASSWORD = "ops", "correct-horse"
MARKUP = '<img src=x onerror="window.injected=1">'


class Flower:
    def __init__(self, fleet, *command, login=f"{USER}:{PASSWORD}"):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        flags = [f"--basic-auth={login}"] if login else []
        with redis.Redis.from_url(fleet.server.url) as broker:

            def subscribers():
                return {client["id"] for client in broker.client_list() if int(client["psub"])}

            others = subscribers()
            self.process = fleet.run(*command, "flower", "--address=127.0.0.1", f"--port={port}", *flags)
            eventually(lambda: subscribers() - others, timeout=60)

    def terminate(self, job):
        path = f"/api/task/revoke/{job.id}?terminate=true"
        reply = requests.post(self.url + path, auth=(USER, PASSWORD), timeout=30)
        return reply.status_code, reply.json()["message"] if reply.ok else reply.text

    def get(self, path):
        reply = requests.get(self.url + path, auth=(USER, PASSWORD), timeout=30)
        reply.raise_for_status()
        return reply.json()

    def row(self, job, state, result=""):
        def moved():
            row = self.get("/api/tasks").get(job.id)
            return row and row["state"] == state and re.match(result, row["result"]) and row

        return eventually(moved)


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_page(http_credentials={"username": USER, "password": PASSWORD})


def test_each_job_is_one_row_that_follows_it(fleet, databricks):
    fleet.connect("etl", databricks)
    flower = Flower(fleet, *JOBWORKER)
    fleet.worker()
    client = fleet.client

    waiting = client.submit("etl", databricks.spec("later"), delay="1h")
    flower.row(waiting, "RECEIVED", "queued")
    waiting.cancel()
    flower.row(waiting, "REVOKED", "cancelled")

    databricks.plan = Plan("failed", cause="KeyError: 'amount'")
    job = client.submit("etl", databricks.spec("only-in-the-spec"), name="Load orders")
    row = flower.row(job, "FAILURE")
    assert row["exception"].endswith("KeyError: 'amount'")
    assert "Traceback" in row["traceback"]

    databricks.plan = Plan(duration=FOREVER)
    job.retry()
    row = flower.row(job, "STARTED", r"running \(RUNNING")
    assert (row["name"], row["args"], row["retries"]) == ("Load orders", "etl", 1)
    assert (row["exception"], row["failed"], row["runtime"]) == (None, None, None)
    job.refresh()
    assert job.url in row["kwargs"]
    databricks.runs[job.remote_id].finish()
    row = flower.row(job, "SUCCESS", "succeeded")
    assert row["received"] == pytest.approx(job.created_at.timestamp(), abs=0.002)

    slow = client.submit("etl", databricks.spec("slow"), run_timeout=0.2)
    flower.row(slow, "FAILURE", "timed_out")

    rows = flower.get("/api/tasks")
    assert set(rows) == {waiting.id, job.id, slow.id}
    assert "only-in-the-spec" not in json.dumps(rows)
    assert databricks.settings()["token"] not in json.dumps(rows)
    assert [worker["hostname"] for worker in flower.get("/workers?json=1")["data"]] == ["w1@test"]
    assert client.sinks() == []


def test_a_mounted_apps_flower_shows_its_jobs(fleet, shop, databricks):
    app = shop().app
    flower = Flower(fleet, *CELERY, "-A", "shop")
    fleet.worker("--concurrency=2", app="shop")
    task = jobworker.run.delay(connection="etl", spec=databricks.spec("load"))
    # The state comes from the store, and can be there before the first event names a worker.
    eventually(lambda: flower.row(task, "SUCCESS").get("worker") == "w1@test")
    assert list(flower.get("/api/tasks")) == [task.id]

    later = fleet.client.submit("etl", databricks.spec("later"), delay="1h")
    flower.row(later, "RECEIVED", "queued: waiting for its delay")
    assert flower.terminate(later) == (200, f"Cancelled job {later.id}.")
    assert later.history()[-1].by == fleet.client.audit()[0].by == f"flower:{USER}"
    assert fleet.client.get(task.id).history()[0].by.startswith("celery:")
    theirs = app.signature("note", (None, "never")).apply_async(countdown=3600)
    assert flower.terminate(theirs) == (200, f"Revoked '{theirs.id}'")
    fleet.config["namespace"] = "other"
    assert flower.terminate(fleet.client.submit("etl", databricks.spec("foreign")))[0] == 404


def test_rows_are_true_after_a_restart_and_an_outage_and_terminate_always_works(fleet, databricks):
    fleet.connect("etl", databricks, max_active=2)
    fleet.config["web_url"] = "https://jobs.example.com/"
    databricks.plan = Plan(duration=FOREVER)
    client = fleet.client
    first, second, *waiting = (
        client.submit("etl", databricks.spec("load"), key=f"day-{n}") for n in range(21)
    )
    ended = waiting.pop().cancel()
    worker = fleet.worker()
    eventually(lambda: len(client.list(state="running")) == 2)

    # No event has reached this Flower, and none will.
    worker.kill()
    flower = Flower(fleet, *JOBWORKER)
    eventually(lambda: len(flower.get("/api/tasks")) == 21)
    row = flower.row(first, "STARTED", "running")
    assert row["name"] == "day-0"
    assert f"https://jobs.example.com/jobs/{first.id}" in row["kwargs"]
    flower.row(ended, "REVOKED")
    flower.row(waiting[0], "RECEIVED", "queued: .*waiting for a slot within the max_active of etl")
    client.pause("etl")
    flower.row(waiting[0], "RECEIVED", "queued: .*paused")

    flower.row(second, "STARTED", "running.*: no worker is up for etl")
    status, message = flower.terminate(first)
    assert (status, "No worker is up for etl" in message) == (200, True)
    flower.row(first, "STARTED", "running.*: cancel requested")
    assert flower.terminate(ended) == (409, f"Job {ended.id} has already ended as cancelled.")

    fleet.server.kill()
    flower.row(second, "STARTED", r"\[Redis cannot be read] last known: running")
    assert flower.terminate(second)[0] == 503
    # Flower sleeps through Redis' return and the jobs' ends, so that it hears no event of them.
    flower.process.signal(signal.SIGSTOP)
    fleet.server.start()
    databricks.runs[second.refresh().remote_id].finish()
    fleet.worker()
    assert [job.wait(60).state for job in (first, second)] == ["cancelled", "succeeded"]
    flower.process.signal(signal.SIGCONT)
    flower.row(first, "REVOKED", "cancelled")
    flower.row(second, "SUCCESS", r"succeeded \(.*\)$")

    client.cancel_many(waiting)
    first.retry()
    flower.row(first, "RETRY", "queued: .*paused")
    client.resume("etl")
    flower.row(first, "STARTED", "running")
    fault = databricks.inject("server_error", on="status", times=None)
    flower.row(first, "STARTED", "running.*: stalled: .*500")
    fault.lift()
    assert flower.terminate(first) == (200, f"Asked to cancel job {first.id}. It ends when its run does.")
    assert first.wait(60).state == "cancelled"
    assert [run.phase for run in databricks.runs.values()].count("cancelled") == 2
    assert "day-0" not in requests.get(flower.url + "/metrics", timeout=30).text


@pytest.mark.parametrize("rig", ["fakeredis"], indirect=True)
def test_terminate_does_not_claim_to_stop_a_run_that_cannot_be_stopped(rig, beast):
    rig.connect("spark", beast)
    rig.start()
    beast.plan = Plan(duration=FOREVER)
    job = rig.client.submit("spark", beast.spec("load"))
    eventually(lambda: job.refresh().remote_id)
    status, message = buttons.cancel(rig.client, job.id)
    assert (status, "cannot stop a run" in message) == (409, True)


def test_it_reads_up_to_a_bound_and_past_a_damaged_job(fleet, databricks):
    fleet.connect("etl", databricks)
    client = fleet.client
    ended = [client.submit("etl", databricks.spec("old")).cancel() for _ in range(8)]
    queued = client.submit_many("etl", [databricks.spec("load")] * 8)
    with redis.Redis.from_url(fleet.server.url) as store:
        store.set(f"jobworker:default:job:{queued[-1].id}", "{")
        fleet.environment["FLOWER_MAX_TASKS"] = "11"
        flower = Flower(fleet, *JOBWORKER)
        flower.process.await_line("5 jobs or more are active")
        eventually(lambda: "jobworker.notice" in flower.get("/api/tasks"))
        rows = flower.get("/api/tasks")
        assert len(rows.keys() & {job.id for job in ended}) == 5
        assert rows.keys() - {job.id for job in ended} == {
            "jobworker.notice",
            *(job.id for job in queued[-5:]),
        }
        flower.row(queued[-1], "RECEIVED", "queued: .*stalled: .*abandon it")

        store.flushdb()
        eventually(lambda: flower.get("/api/tasks?state=RECEIVED") == {})


def test_a_flower_keeps_to_its_namespace(fleet, databricks):
    fleet.connect("etl", databricks)
    databricks.plan = Plan(duration=FOREVER)
    fleet.config["namespace"] = "staging"
    ours, flower = fleet.client, Flower(fleet, *JOBWORKER)
    fleet.config["namespace"] = "production"
    theirs, open_flower = fleet.client, Flower(fleet, *JOBWORKER, login=None)
    fleet.worker()
    job = theirs.submit("etl", databricks.spec("theirs"))
    with Celery(broker=fleet.server.url, set_as_current=False) as producer:
        producer.conf.task_send_sent_event = True
        arguments = {"connection": "etl", "spec": databricks.spec("sent")}
        producer.send_task("jobworker.run", kwargs=arguments, queue="jobworker.production")

    def workers_counts():
        return [row for row in flower.get("/workers?json=1")["data"] if row["hostname"] == "w2@test"]

    eventually(lambda: len(theirs.list(state="running")) == 2)
    eventually(lambda: any(row.get("task-started") for row in open_flower.get("/workers?json=1")["data"]))
    own = ours.submit("etl", databricks.spec("ours"))
    flower.row(own, "RECEIVED")
    eventually(lambda: list(flower.get("/api/tasks")) == [own.id])
    assert not any(row.get("task-started") for row in workers_counts())
    assert flower.terminate(job) == (404, f"The namespace staging has no job {job.id}.")

    status, message = open_flower.terminate(job)
    assert (status, "FLOWER_BASIC_AUTH" in message, "UNAUTHENTICATED" in message) == (401, True, False)
    assert not job.refresh().cancel_requested


@pytest.mark.parametrize(("task_events", "messages"), [(True, [50]), (False, [])])
def test_a_batch_of_changes_is_one_message_unless_events_are_off(
    fleet, databricks, receiver, task_events, messages
):
    fleet.connect("etl", databricks)
    fleet.sink("ops", receiver)
    fleet.config["task_events"] = task_events
    for job in fleet.client.submit_many("etl", [databricks.spec("load")] * 50, delay="1h"):
        job.cancel()
    with redis.Redis.from_url(fleet.server.url) as broker, broker.pubsub() as events:
        events.psubscribe("*celeryev/task*")
        assert events.get_message(timeout=30)["type"] == "psubscribe"
        worker = fleet.worker()
        eventually(lambda: len(receiver.events) == 100)
        heard = [events.get_message(timeout=30) for _ in messages]
        worker.popen.terminate()
        worker.popen.wait(60)
        heard += iter(events.get_message, None)
    bodies = [json.loads(b64decode(json.loads(message["data"])["body"])) for message in heard]
    assert [len(body) for body in bodies] == messages


def test_in_a_browser_markup_stays_text_and_the_buttons_cancel(page, fleet, databricks):
    fleet.connect("etl", databricks)
    flower = Flower(fleet, *JOBWORKER)
    fleet.worker()
    client = fleet.client
    databricks.plan = Plan("failed", cause=f"Error: {MARKUP}")
    failed = client.submit("etl", databricks.spec("bad"), name=f"Name {MARKUP}")
    flower.row(failed, "FAILURE")

    for path in ("/tasks", f"/task/{failed.id}"):
        page.goto(flower.url + path)
        expect(page.locator("body")).to_contain_text(f"Name {MARKUP}")
        expect(page.locator("body")).to_contain_text(f"Error: {MARKUP}")
        assert page.locator("img[src=x]").count() == 0
        assert page.evaluate("window.injected") is None

    databricks.plan = Plan(duration=FOREVER)
    running = client.submit("etl", databricks.spec("long"))
    queued = client.submit("etl", databricks.spec("later"), delay="1h")
    for job, state, button in ((running, "STARTED", "Terminate"), (queued, "RECEIVED", "Revoke")):
        flower.row(job, state)
        page.goto(f"{flower.url}/task/{job.id}")
        page.get_by_role("button", name=button).click()
        assert job.wait(60).state == "cancelled"
        flower.row(job, "REVOKED")
    assert databricks.runs[running.remote_id].phase == "cancelled"
