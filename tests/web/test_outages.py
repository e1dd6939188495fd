"""A Redis that is away, full, or gives too few rights, a wrong connection table, and slow reports."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from chaos.memory import fill
from jobworker.client import client
from jobworker.operations.verbs.waiting import Watch
from jobworker.simulators.redis import RedisServer
from tests.support.redis_users import add_user
from tests.support.waiting import eventually
from tests.web.replies import ids, problem
from tests.web.test_access import BODIES
from tests.web.test_page_access import FIELDS, OWN_PAGE, ROUTES

JOBS = "/api/v1/jobs"
NEW = {"connection": "etl", "spec": {"job_id": 42}}


@pytest.fixture
def redis(needs_redis_server):
    with RedisServer() as server:
        yield server


def test_every_route_answers_503_without_redis_and_recovers(redis, serve):
    redis.kill()
    site = serve(redis_url=redis.url)
    flow = {"definition": {"name": "flow", "steps": {"only": NEW}}}
    bodies = BODIES | {JOBS: NEW, "/api/v1/workflows": flow, "/hooks/{connection}": {"run": {"run_id": 1}}}
    for path, methods in site.get("/api/v1/openapi.json").json()["paths"].items():
        for method in methods:
            reply = site.call(method, path.format(id="a", connection="etl"), bodies.get(path))
            assert "Redis" in problem(reply, 503)
            assert reply.headers["Retry-After"]
    assert site.get("/healthz", token=None).ok

    redis.start()
    assert site.post(JOBS, NEW).status_code == 201


def test_a_wait_outlasts_a_restart_of_redis(redis, serve, monkeypatch):
    # A wait whose very first reading fails is a 503, so Redis must stay up until the wait has settled down.
    site, settled, patience = serve(redis_url=redis.url), threading.Event(), Watch.patience
    monkeypatch.setattr(Watch, "patience", lambda watch: settled.set() or patience(watch))
    path = site.post(JOBS, NEW).headers["Location"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(site.get, f"{path}?wait=60")
        eventually(settled.is_set)
        redis.kill()
        problem(site.get(path), 503)
        redis.start()
        assert site.post(f"{path}/cancel").ok
        assert waiting.result().json()["state"] == "cancelled"


def test_a_full_redis_takes_no_job_and_can_still_be_read(redis, serve):
    site = serve(redis_url=redis.url)
    job = site.post(JOBS, NEW).json()
    fill(redis)
    assert "out of memory" in problem(site.post(JOBS, NEW), 503)
    assert ids(site.get(JOBS)) == [job["id"]]


def test_a_redis_user_that_may_only_read_serves_reading(redis, serve):
    job = serve(redis_url=redis.url).post(JOBS, NEW).json()
    site = serve(redis_url=add_user(redis, "viewer", "~*", "&*", "+@all", "-@write"))
    assert ids(site.get(JOBS)) == [job["id"]]
    assert "too few rights" in problem(site.post(JOBS, NEW), 503)


def test_a_wrong_connection_table_stops_only_its_own_submits(rig, serve):
    old = rig.client.submit("ml", {"jobName": "train"})
    site = serve(connections=rig.config["connections"] | {"ml": {"kind": "beest"}})
    assert "[connections.ml]" in problem(site.post(JOBS, {"connection": "ml", "spec": {}}), 503)
    assert "[connections.ml]" in problem(site.post("/hooks/ml", {"run": {"run_id": 1}}), 503)
    new = site.post(JOBS, NEW).json()
    assert ids(site.get(JOBS)) == [new["id"], old.id]


def test_every_page_answers_503_without_redis_and_recovers(redis, serve):
    site = serve(redis_url=redis.url, schedules={"nightly": NEW | {"cron": "0 2 * * *"}})
    assert site.get("/").ok
    redis.kill()
    for method, path in ROUTES:
        reply = site.call(method, path.format(id="a", name="nightly"), headers=OWN_PAGE, data=FIELDS)
        assert (reply.status_code, "Redis" in reply.text) == (503, True), path
    redis.start()
    assert site.get("/").ok


def test_slow_reports_hold_up_no_submit(site, monkeypatch):
    asked, go_on = [], threading.Event()
    report, make_report = site.app.state.client.report, client.make_report
    monkeypatch.setattr(site.app.state.client, "report", lambda **given: asked.append(1) or report(**given))
    monkeypatch.setattr(client, "make_report", lambda *given: go_on.wait(20) and make_report(*given))
    request = b"GET /report.csv HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer secret-of-reader\r\n\r\n"
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        for _ in range(20):
            stack.enter_context(socket.create_connection(("127.0.0.1", site.port))).sendall(request)
        eventually(lambda: len(asked) == 20)
        try:
            assert pool.submit(site.post, JOBS, NEW).result(10).status_code == 201
        finally:
            go_on.set()


def test_the_manuals_redis_user_is_enough_even_without_channels(redis, serve):
    manual = (Path(__file__).parents[2] / "docs/operating/redis.md").read_text()
    rules = re.search(r"ACL SETUSER jobworker on >PASSWORD (.*)", manual)[1].replace("&*", "").split()
    site = serve(redis_url=add_user(redis, "web", *rules))
    path = site.post(JOBS, NEW).headers["Location"]
    assert site.get(f"{path}?wait=0.1").json()["state"] == "queued"
    assert site.post("/hooks/etl", {"run": {"run_id": 1}}).ok
    assert site.post(f"{path}/cancel").json()["state"] == "cancelled"
    for page in ("/", "/jobs", path.removeprefix("/api/v1"), "/workflows", "/schedules", "/report"):
        assert site.get(page).ok, page
