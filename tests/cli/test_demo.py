import os
import signal
import socket
from types import SimpleNamespace

import pytest
import requests

from jobworker.demo.script import Part
from jobworker.demo.verdict import judge
from jobworker.job import State
from jobworker.simulators.databricks import DatabricksSimulator
from jobworker.simulators.service import FOREVER, Plan
from jobworker.simulators.webhook import WebhookReceiver
from tests.support.waiting import eventually


def check_a_whole_demo(shell):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"redis://127.0.0.1:{decoy.getsockname()[1]}/0"
        shell.environment |= dict.fromkeys(("JOBWORKER_REDIS_URL", "REDIS_URL", "CELERY_BROKER_URL"), url)
        out = shell.run_apart("demo").stdout
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()
    assert "kill -9 worker-1" in out
    assert "32 (23 succeeded, 5 failed, 4 cancelled), with 38 attempts" in out
    by_service = "9 on databricks, 8 on beast, 7 on kubernetes, 7 on pai-dlc, 7 on pai-pipeline"
    assert f"38 counted by the services ({by_service})" in out
    assert "KeyError: 'customer_id'" in out
    assert "\x1b" not in out
    assert shell.survivors() == []
    return out


@pytest.mark.usefixtures("needs_redis_server")
@pytest.mark.slow
def test_the_demo_on_a_real_redis(shell):
    assert "Redis is a private redis-server" in check_a_whole_demo(shell)


@pytest.mark.slow
def test_the_demo_without_a_redis_server(shell):
    shell.environment["PATH"] = str(shell.folder)
    assert "Redis is fakeredis" in check_a_whole_demo(shell)


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_an_interrupted_demo_leaves_nothing_behind(shell, send, number):
    shell.environment["TMPDIR"] = str(shell.folder)
    demo = shell.start("demo")
    assert any("queued" in line for line in demo.stdout)
    assert len(shell.survivors()) >= 3
    send(demo.pid, number)
    assert demo.communicate(timeout=60)[1] == ""
    assert demo.returncode == 130
    assert shell.survivors() == []
    assert list(shell.folder.iterdir()) == []


CHANGES = [(1, "queued"), (2, "submitting"), (3, "succeeded")]


@pytest.mark.parametrize(
    ("runs", "told", "complaint"),
    [
        ([Plan()], [*CHANGES, CHANGES[1]], None),
        ([Plan(), Plan()], CHANGES, "counted 2 runs"),
        ([Plan(duration=FOREVER)], CHANGES, "its run is running"),
        ([Plan()], CHANGES[1:], "3 changes made 2 events"),
        ([Plan()], CHANGES[::-1], "the receiver was told"),
    ],
)
def test_the_verdict_rests_on_the_other_sides_records(runs, told, complaint):
    history = [SimpleNamespace(sequence=sequence, state=state) for sequence, state in CHANGES]
    job = SimpleNamespace(
        id="j", connection="etl", name="a", state=State.SUCCEEDED, attempt=1, history=lambda: history
    )
    with DatabricksSimulator() as service, WebhookReceiver() as receiver:
        service.script("a", *runs)
        for number in range(len(runs)):
            service.add_run(str(number), "a", None, {})
        receiver.events += [{"subject": "j", "data": {"sequence": n, "state": state}} for n, state in told]
        verdict = judge([(Part("a", State.SUCCEEDED, (Plan(),)), job)], {"etl": service}, receiver)
    if complaint:
        assert complaint in "\n".join(verdict.disagreements)
    else:
        assert verdict.disagreements == []


@pytest.mark.usefixtures("needs_redis_server")
@pytest.mark.slow
def test_the_web_demo_shows_live_jobs_until_it_is_interrupted(shell):
    shell.environment["TMPDIR"] = str(shell.folder)
    demo = shell.start("demo", "--web")
    link = next(line for line in demo.stdout if "/login?token=" in line).split()[-1]
    with requests.Session() as browser:
        browser.trust_env = False
        overview = browser.get(link, timeout=60)
        assert "gpus" in overview.text
        assert browser.get(f"{overview.url}schedules", timeout=60).text.count("Fire now") == 3
        eventually(
            lambda: "badge running" in browser.get(f"{overview.url}jobs", timeout=60).text, 60, pause=0.5
        )
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.communicate(timeout=60)[1] == ""
    assert (demo.returncode, shell.survivors(), list(shell.folder.iterdir())) == (130, [], [])
