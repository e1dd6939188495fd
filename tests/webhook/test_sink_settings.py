"""Filters, a secret address, headers and single events."""

import logging

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from cloudevents.v1.http import from_http
from standardwebhooks import Webhook

from jobworker.cli.setup.doctor import examine
from jobworker.config import load_config, plugins
from jobworker.errors import ConfigError
from jobworker.http.transport import Transport
from jobworker.redaction import redact
from jobworker.settings import SinkSettings
from jobworker.simulators.server import Response
from jobworker.sinks.base import Sink

TOKEN = "opensesame"


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({"connections": ["ml"]}, "cd"),
        ({"labels": {"team": "data"}}, "ac"),
        ({"labels": {"team": ["data", "web"]}}, "abc"),
        ({"labels": {"team": "data", "tier": "1"}}, "a"),
        ({"labels": {"team": "data"}, "connections": ["ml"]}, "c"),
    ],
)
def test_filters_hold_for_changes_and_late_events(desk, receiver, filters, names):
    desk.sinks(ops=receiver.settings() | filters | {"late": True})
    desk.submit(name="a", labels={"team": "data", "tier": "1"}, warn_after=1)
    desk.submit(name="b", labels={"team": "web"}, warn_after=1)
    desk.submit("ml", name="c", labels={"team": "data"}, warn_after=1)
    desk.submit("ml", name="d", warn_after=1)
    desk.tick(after=2)
    assert "".join(event["data"]["name"] for event in receiver.events) == names * 2


def test_a_plugins_own_labels_and_connections_filter_nothing(desk, monkeypatch):
    told, load = [], plugins.load

    class LogSink(Sink):
        class Settings(SinkSettings):
            labels: dict[str, str]
            connections: int = 4

        def send(self, changes):
            told.extend(change.id for change in changes)

    monkeypatch.setattr(plugins, "load", lambda group, kind: LogSink if kind == "log" else load(group, kind))
    desk.sinks(ops={"kind": "log", "url": "http://127.0.0.1:9", "labels": {"app": "jobworker"}})
    job = desk.submit(warn_after=1)
    desk.tick(after=2)
    assert told == [job.id]


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"connections": ["elt"]}, "Did you mean 'etl'"),
        ({"labels": {"team": []}}, "labels.team: an empty list"),
        ({"labels": {"tier": 1}}, "labels.tier.0: must be a valid string$"),
        ({"states": []}, "nothing would be sent"),
        ({"url": f"hooks.example/{TOKEN}"}, "url: must be an address"),
        ({"url": {"evn": "HOOK"}}, "url: unknown key 'evn'"),
        ({"headers": {f"Authorization: {TOKEN}": ""}}, "no colon or space"),
        ({"headers": {"content-length": "1"}}, "sets content-length itself"),
        ({"headers": {"X-A": f"{TOKEN}\r\nX-B: 1"}}, "one line of ASCII"),
        ({"headers": {"X-A": "1", "x-a": "2"}}, "differ only in case"),
        ({"kind": "swarming", "scheduler_id": "s", "assign": True, "labels": {"a": "b"}}, "Remove labels"),
    ],
)
def test_a_wrong_table_is_explained(desk, table, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        load_config(desk.config | {"sinks": {"ops": {"kind": "webhook", "url": "https://a.example"} | table}})
    assert TOKEN not in str(raised.value)


def test_a_secret_address_may_come_late_and_rotate(desk, receiver, tmp_path):
    file = tmp_path / "url"
    desk.sinks(ops=receiver.settings() | {"url": {"file": str(file)}})
    desk.submit()
    for content, problem in ((None, "cannot read"), (TOKEN, "must be an address"), (receiver.url, "404")):
        if content:
            file.write_text(content)
        desk.tick(after=60)
        assert problem in desk.report().problem
    file.write_text(receiver.settings()["url"] + "\r\n", encoding="utf-8-sig")
    desk.tick(after=60)
    assert (len(receiver.events), desk.report().problem) == (1, None)


@pytest.mark.parametrize("table", [{"kind": "webhook"}, {"kind": "slack", "digest_wait": 0}])
def test_a_secret_address_is_shown_nowhere(desk, shared_redis, receiver, monkeypatch, caplog, table):
    monkeypatch.setenv("HOOK", f"{receiver.url}/in/{TOKEN}?sig={TOKEN}")
    receiver.route("POST", "/in/.*", "deliver", lambda request: Response())
    receiver.authenticate = lambda request: Response(404, f"Cannot POST {request.path}?sig={TOKEN}".encode())
    caplog.set_level(logging.DEBUG)
    desk.sinks(ops=table | {"url": {"env": "HOOK"}})
    desk.fail()
    desk.tick()
    assert "Cannot POST" in desk.report().problem
    findings = examine(desk.config | {"redis_url": shared_redis.url})
    own = [record.getMessage() for record in caplog.records if record.name.startswith("jobworker")]
    for shown in (desk.stored_text(), findings, own, desk.engine.config, redact(caplog.text)):
        assert TOKEN not in str(shown)


@pytest.mark.parametrize("status", [200, 404, 429])
def test_nor_is_a_token_in_its_hosts_name(desk, shared_redis, monkeypatch, caplog, status):
    token = f"made0up0token{status}"
    monkeypatch.setenv("HOOK", f"https://{token}.hooks.invalid/")

    def answer(_, transfer, *__):
        transfer.status = status
        yield 0
        return b""

    monkeypatch.setattr(Transport, "send", answer)
    desk.sinks(ops={"kind": "slack", "url": {"env": "HOOK"}, "digest_wait": 0})
    desk.fail()
    desk.tick()
    findings = examine({"redis_url": shared_redis.url, "sinks": desk.config["sinks"]})
    assert "[hidden].hooks.invalid" in str(findings)
    assert token not in str([findings, desk.stored_text(), caplog.text])


def test_headers_are_sent_and_only_credentials_are_masked(desk, receiver, monkeypatch):
    monkeypatch.setenv("HOOK_AUTH", f"Bearer {TOKEN}")
    headers = {"Authorization": {"env": "HOOK_AUTH"}, "X-Env": "production", "user-agent": "ops"}
    desk.sinks(ops=receiver.settings() | {"headers": headers})
    receiver.authenticate = lambda request: Response(401, f"{TOKEN} is not for production".encode())
    desk.submit()
    desk.tick()
    sent = [receiver.calls[0].headers.get_all(name) for name in headers]
    assert sent == [[f"Bearer {TOKEN}"], ["production"], ["ops"]]
    assert desk.report().problem.endswith("[hidden] is not for production")


def test_single_events_are_signed_and_the_cloudevents_sdk_parses_them(desk, receiver):
    desk.sinks(ops=receiver.settings() | {"batch": False, "states": ["failed"], "late": True})
    desk.client.submit_many("etl", [{"job_id": 1}] * 50)
    jobs = [desk.fail(name="Größe"), desk.submit(warn_after=1)]
    desk.tick(after=2)
    for call, job, kind in zip(receiver.calls, jobs, ("failed", "late"), strict=True):
        headers, times = dict(call.headers), job.refresh().as_dict()
        event = from_http_event(HTTPMessage(headers, call.body))
        assert (event.get_type(), event.get_subject()) == (f"jobworker.job.{kind}", job.id)
        data = from_http(headers, call.body).data
        assert data == event.get_data() == Webhook(receiver.secret).verify(call.body, headers)["data"]
        assert all(data[name] == times[name] for name in ("name", "created_at", "started_at", "ended_at"))
