"""`kind = "module:Class"`, with no packaging."""

import sys
from pathlib import Path

import pytest

from jobworker import ConfigError
from jobworker.config import load_config
from tests.support.waiting import eventually

MODULE = """
from jobworker.backends.base import Backend, Run, Status
from jobworker.job import State
from jobworker.sinks.base import Sink

heard, released = [], []


class Farm(Backend):
    releases_with_job = True

    def check(self, spec): ...

    def submit(self, submission):
        return Run(submission.mark)

    def poll(self, run):
        return Status(State.SUCCEEDED, "done")

    def release_run(self, run):
        released.append(run.id)


class Caller(Farm):
    def submit(self, submission):
        self.http.request("POST", "/runs")


class Half(Backend):
    def check(self, spec): ...


class Ear(Sink):
    def send(self, changes):
        heard.extend(change.state for change in changes)
"""


@pytest.fixture(autouse=True)
def farm(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("farm.py").write_text(MODULE)
    yield
    sys.modules.pop("farm", None)


def test_a_backend_with_no_url_and_a_sink_serve_a_job(rig, receiver):
    rig.config["connections"]["farm"] = {"kind": "farm:Farm", "poll_interval": 0.05}
    rig.config["sinks"]["ear"] = {"kind": "farm:Ear", "url": receiver.url}
    rig.config["retention"] = 1
    rig.start()
    rig.client.submit("farm", {})
    eventually(lambda: "succeeded" in sys.modules["farm"].heard)
    eventually(lambda: sys.modules["farm"].released)


def test_the_module_is_found_beside_a_config_in_another_folder():
    Path("elsewhere").mkdir()
    Path("farm.py").rename("elsewhere/farm.py")
    Path("elsewhere/jobworker.toml").write_text('connections.a = { kind = "farm:Farm" }')
    assert load_config("elsewhere/jobworker.toml").connections["a"].endpoint == "farm:Farm"


def test_a_backend_that_calls_with_no_url_waits_and_says_so(rig):
    rig.config["connections"]["farm"] = {"kind": "farm:Caller"}
    rig.start()
    job = rig.client.submit("farm", {})
    eventually(lambda: "has no url. Add one" in (job.refresh().stalled_reason or ""))


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        ("farm:Fram", "Did you mean 'Farm'"),
        ("farm:Ear", "no subclass of jobworker.backends.base.Backend named 'Ear'"),
        ("farm:Half", "lacks poll and submit"),
        ("fram:Farm", "no module 'fram'. Put it beside the config"),
        ("farm.py:Farm", 'write "farm:Farm"'),
        ("farm.Farm", 'write "farm:Farm"'),
        ("needy:Farm", "does not load: ModuleNotFoundError.*nowhere"),
        ("json:Farm", r"json/__init__.py has no subclass"),
    ],
)
def test_a_wrong_name_is_refused_with_the_remedy(kind, complaint):
    Path("needy.py").write_text("import nowhere")
    with pytest.raises(ConfigError, match=complaint):
        load_config({"connections": {"a": {"kind": kind}}})
