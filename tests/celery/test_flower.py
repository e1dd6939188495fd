import json
import os
import shutil
import socket
from base64 import b64decode

import pytest
import redis
import requests
from playwright.sync_api import expect, sync_playwright

import jobworker
from jobworker.processes import JOBWORKER
from jobworker.simulators.service import FOREVER, Plan
from tests.support.fleet import CELERY
from tests.support.waiting import eventually

USER, PASSWORD = "ops", "correct-horse"
MARKUP = '<img src=x onerror="window.injected=1">'


class Flower:
    def __init__(self, fleet, *command):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        fleet.environment["FLOWER_BASIC_AUTH"] = f"{USER}:{PASSWORD}"
        fleet.run(*command, "flower", "--address=127.0.0.1", f"--port={port}")
        # Events that are sent before Flower subscribes are lost to it.
        with redis.Redis.from_url(fleet.server.url) as broker:
            eventually(lambda: any(int(client["psub"]) for client in broker.client_list()), timeout=60)

    def get(self, path):
        reply = requests.get(self.url + path, auth=(USER, PASSWORD), timeout=30)
        reply.raise_for_status()
        return reply.json()

    def row(self, job, state, result=""):
        def moved():
            row = self.get("/api/tasks").get(job.id)
            return row and row["state"] == state and row["result"].startswith(result) and row

        return eventually(moved)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[loopback_only])
        expect.set_options(timeout=30_000)
        yield browser.new_page(http_credentials={"username": USER, "password": PASSWORD})
        browser.close()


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
    row = flower.row(job, "STARTED", "running (RUNNING")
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
    shop()
    flower = Flower(fleet, *CELERY, "-A", "shop")
    fleet.worker("--concurrency=2", app="shop")
    task = jobworker.run.delay(connection="etl", spec=databricks.spec("load"))
    assert flower.row(task, "SUCCESS")["worker"] == "w1@test"
    assert list(flower.get("/api/tasks")) == [task.id]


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
