import json
from urllib.parse import urlencode

import pytest

from jobworker import Client, InvalidOption, InvalidSpec
from jobworker.backends.base import Submission
from jobworker.config import plugins
from jobworker.http import Http
from tests.setup.plugin import TABLE, OtherBackend

BEAST = {"kind": "beast", "url": "http://127.0.0.1:1"}


def client(**connections):
    return Client({"redis_url": "redis://127.0.0.1:1", "connections": connections})


def test_a_preview_makes_no_call_and_is_what_a_submit_sends(simulator, monkeypatch):
    sent, call = [], Http._call

    def spy(http, request):
        query = f"?{urlencode(request.params)}" if request.params else ""
        sent.append((request.method, http.base_url + request.path + query, request.json or request.body))
        return call(http, request)

    monkeypatch.setattr(Http, "_call", spy)
    producer, spec = client(etl=simulator.settings()), simulator.spec("a")
    shown = producer.preview("etl", spec, name="nightly").as_dict()
    assert sent == []
    backend = plugins.load("backends", simulator.settings()["kind"])(producer.config.connections["etl"])
    backend.submit(Submission("0" * 20, 1, spec, "nightly"))
    method, url, body = sent[-1]
    body = json.loads(body) if isinstance(body, bytes) else body
    assert (shown["method"], shown["url"], shown["body"]) == (method, url, body)


def test_secrets_are_hidden_and_not_needed(monkeypatch):
    monkeypatch.setenv("PIN", "123")
    arguments = {
        "a": {"env": "PIN"},
        "b": {"env": "UNSET", "quote": True},
        "c": {"value": 1, "encrypt": True},
    }
    shown = client(etl=BEAST).preview("etl", {"jobName": "x", "extraArgs": arguments | {"d": 4}})
    assert shown.body["extraArgs"] == {"a": "[hidden]", "b": "'[hidden]'", "c": "[hidden]", "d": "4"}
    table = {"kind": "databricks", "url": "http://127.0.0.1:1", "token": {"env": "UNSET"}}
    assert client(etl=table).preview("etl", {"job_id": 1}).headers["Authorization"] == "Bearer [hidden]"


def test_the_spec_the_options_and_every_slice_are_checked():
    with pytest.raises(InvalidSpec, match="needs jobName"):
        client(etl=BEAST).preview("etl", {})
    with pytest.raises(InvalidOption, match="retries"):
        client(etl=BEAST).preview("etl", {"jobName": "x"}, retries=-1)
    with pytest.raises(InvalidSpec, match="slice 1"):
        client(etl=BEAST).preview("etl", {"jobName": "x"}, slices=[{"wait": 1}, {"spec": {}}])


def test_a_plugin_without_a_preview_shows_the_spec(install):
    install(OtherBackend)
    shown = client(etl=TABLE).preview("etl", {"say": ["opensesame!"]})
    assert (shown.method, shown.body) == (None, {"say": ["[hidden]!"]})
