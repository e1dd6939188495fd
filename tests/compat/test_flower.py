"""What we reach for inside a running Flower."""

import asyncio
import pickle
from types import SimpleNamespace

import pytest
import requests
from celery import Celery, signals
from flower import command
from flower.api import BaseApiHandler
from flower.app import Flower
from flower.options import options
from flower.urls import settings
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets

from jobworker.celery.compat.flower import RunningFlower, before_start, keep_settings_out_of_log

EVENT = {
    "type": "task-started",
    "uuid": "a",
    "hostname": "w",
    "timestamp": 1,
    "local_received": 1,
    "clock": 1,
}


@pytest.fixture
def new_flower(monkeypatch):
    """It is never started, and its patches end with the test."""
    monkeypatch.setattr(Flower, "start", Flower.start)
    monkeypatch.setattr(BaseApiHandler, "prepare", BaseApiHandler.prepare)
    monkeypatch.delenv("FLOWER_UNAUTHENTICATED_API", raising=False)
    loop = IOLoop(make_current=False)

    def new(**changes):
        chosen = {name.replace("-", "_"): value for name, value in options.as_dict().items()} | changes
        app = Celery("shop", broker="memory://", set_as_current=False)
        return Flower(SimpleNamespace(**chosen), app, io_loop=loop, **settings)

    yield new
    loop.close(all_fds=True)


def revoke(flower, path, auth=("made", "up")):
    async def post():
        [listener] = bind_sockets(0, "127.0.0.1")
        HTTPServer(flower).add_socket(listener)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        return await asyncio.to_thread(requests.post, url, auth=auth, timeout=30)

    return flower.io_loop.run_sync(post)


def test_flower_has_its_app_import_modules_and_then_calls_start(new_flower):
    attached = []

    def attach(running):
        attached.append(running)
        raise SystemExit

    def prepare(sender, **_):
        before_start(sender, attach)

    signals.import_modules.connect(prepare)
    try:
        flower = new_flower(max_tasks=7)
    finally:
        signals.import_modules.disconnect(prepare)
    with pytest.raises(SystemExit):
        flower.start()
    assert [running.most_rows for running in attached] == [7]


def test_events_reach_the_rows_only_through_us(new_flower):
    flower, heard = new_flower(), []
    running = RunningFlower(flower)
    running.divert_events(heard.append)
    flower.events.on_event(EVENT)
    flower.io_loop.run_sync(lambda: asyncio.sleep(0))
    assert (heard, running.row("a")) == ([EVENT], None)
    running.record(dict(EVENT))
    assert running.row("a")["state"] == "STARTED"


def test_a_row_can_be_set_to_any_state_found_saved_pushed_out_and_removed(new_flower):
    flower = new_flower(max_tasks=2)
    running, state = RunningFlower(flower), flower.events.state

    def found(query, state=state):
        return sorted(state.search_engine.search(state.tasks, query).task_ids)

    for uuid, task_state in (("a", "SUCCESS"), ("b", "SUCCESS"), ("a", "RECEIVED")):
        row = {"uuid": uuid, "state": task_state, "result": f"was-{task_state}", "timestamp": 1.0}
        assert running.show(row) is None
    assert [row["uuid"] for row in running.unfinished_rows()] == found("was-received") == ["a"]
    assert found("state:RECEIVED", pickle.loads(pickle.dumps(state))) == ["a"]
    assert running.show({"uuid": "c", "state": "STARTED"}) == "a"
    running.remove("b")
    assert found("") == list(state.search_engine.documents) == ["c"]


@pytest.mark.parametrize(
    ("changes", "path", "expected"),
    [
        ({}, "/api/task/revoke/done", (200, '{"message": "100%"}')),
        ({}, "/api/task/revoke/refused", (409, "100%")),
        ({}, "/api/task/revoke/theirs", (200, '{"message": "Revoked \'theirs\'"}')),
        ({"url_prefix": "under"}, "/under/api/task/revoke/refused", (409, "100%")),
        ({"read_only": True}, "/api/task/revoke/done", (403, "Read only mode is enabled")),
        ({"basic_auth": ["made:other"]}, "/api/task/revoke/done", (401, "")),
        ({"basic_auth": None}, "/api/task/revoke/done", (401, "log in")),
    ],
)
def test_revokes_come_to_us_after_flowers_own_checks(new_flower, changes, path, expected):
    async def answer(uuid, user):
        assert user == "made"
        return {"done": (200, "100%"), "refused": (409, "100%")}.get(uuid)

    flower = new_flower(**{"basic_auth": ["made:up"], **changes})
    running = RunningFlower(flower)
    running.divert_revokes(answer)
    running.reword_missing_login("log in")
    reply = revoke(flower, path)
    assert (reply.status_code, reply.text) == expected


@pytest.mark.parametrize(("logins", "challenge"), [(["made:up"], 'Basic realm="flower"'), (None, None)])
def test_a_revoke_without_the_password_asks_the_browser_for_it(new_flower, logins, challenge):
    flower = new_flower(basic_auth=logins)
    RunningFlower(flower).divert_revokes(None)
    reply = revoke(flower, "/api/task/revoke/a", auth=None)
    assert (reply.status_code, reply.headers.get("WWW-Authenticate")) == (401, challenge)


def test_the_banner_is_what_logs_the_settings(monkeypatch, caplog):
    monkeypatch.setitem(settings, "cookie_secret", "signs-sessions")
    monkeypatch.setattr(command.logger, "filters", [])
    caplog.set_level("DEBUG", command.logger.name)
    app = Celery("shop", broker="memory://", set_as_current=False)
    command.print_banner(app, ssl=False)
    assert "signs-sessions" in caplog.text

    caplog.clear()
    keep_settings_out_of_log()
    command.print_banner(app, ssl=False)
    assert "Visit me" in caplog.text
    assert "signs-sessions" not in caplog.text
