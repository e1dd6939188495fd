"""The `ray` preset on a real Ray of one node."""

import itertools
from collections import Counter

import pytest

from jobworker.simulators.server import Response
from tests.real.server import RealServer
from tests.support.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
TOKEN = "a-made-up-token-for-ray"
HEAD = """ray start --head --block --node-ip-address=127.0.0.1 --dashboard-host=127.0.0.1 --num-cpus=2 \
    --object-store-memory=100000000 --disable-usage-stats --temp-dir="$HOME/tmp" """


class Ray(RealServer):
    port, start_path = 8265, "/api/jobs/"

    def __init__(self):
        # Even with its usage stats off, Ray reports once, and without that file asks which cloud it is in.
        files = {"ray_bootstrap_config.yaml": "{}"}
        variables = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:8265/no-report",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": TOKEN,
        }
        super().__init__("ray", HEAD, files, variables)

    def settings(self):
        return {"kind": "ray", "url": self.url, "token": TOKEN}

    def get(self, target):
        return self.ask("GET", target, headers={"Authorization": f"Bearer {TOKEN}"})

    def records(self):
        return {job["submission_id"]: job for job in self.get("/api/jobs/") if job["submission_id"]}


@pytest.fixture(scope="module")
def ray():
    with Ray() as ray:
        eventually(lambda: ray.get("/api/jobs/") is not None, 180, pause=1)
        yield ray


@pytest.fixture
def client(rig, ray):
    rig.connect("ray", ray, poll_interval=0.5, request_timeout=60)
    rig.start()
    return rig.client


def ended(job):
    job.wait(timeout=300)
    return job.state


def test_a_success_and_its_log(client, ray):
    variables = {"DAY": "día 1; $5 $ 5", "AT": "$HOME"}
    job = client.submit(
        "ray", {"entrypoint": 'echo "$DAY"; echo "$AT"', "runtime_env": {"env_vars": variables}}
    )
    assert ended(job) == "succeeded"
    # Ray expands a variable's value, which is why the preset has `expands`.
    assert f"\ndía 1; $5 $ 5\n{ray.folder}\n" in "\n".join(["", *job.logs(), ""])
    assert ray.records()[job.remote_id]["status"] == "SUCCEEDED"


def test_a_failure_has_its_cause_and_is_not_the_infrastructures(client):
    spec = {"entrypoint": 'python -c \'raise KeyError("no such" + " table")\''}
    job = client.submit("ray", spec, retries=1, retry_on="infrastructure")
    assert (ended(job), job.error_code, job.attempt) == ("failed", "JOB_ENTRYPOINT_COMMAND_ERROR", 1)
    assert "KeyError: 'no such table'" in job.error


def test_a_supervisor_that_dies_is_the_infrastructures_fault(client, ray):
    spec = {"entrypoint": f"if mkdir {ray.folder}/died; then kill -KILL $PPID; fi"}
    job = client.submit("ray", spec, retries=1, retry_on="infrastructure", retry_delay=0.1)
    assert (ended(job), job.attempt) == ("succeeded", 2)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"gpus": 1}, "unexpected keyword argument 'gpus'"),
        ({"entrypoint_label_selector": {"not a key!": "x"}}, "not a key!"),
        ({"runtime_env": {"working_dir": "/nowhere"}}, "/nowhere"),
    ],
)
def test_a_bad_spec_fails_its_job(client, more, cause):
    job = client.submit("ray", {"entrypoint": "true", **more})
    assert ended(job) == "failed"
    assert cause in job.error


def test_a_cancel_and_a_timeout_stop_their_runs(client, ray):
    cancelled = client.submit("ray", {"entrypoint": "echo ready; sleep 600"})
    late = client.submit("ray", {"entrypoint": "sleep 600"}, run_timeout=3)
    eventually(lambda: cancelled.refresh().remote_id and "ready" in cancelled.logs(), 120, pause=0.5)
    cancelled.cancel()
    assert (ended(cancelled), ended(late)) == ("cancelled", "timed_out")
    assert {ray.records()[job.remote_id]["status"] for job in (cancelled, late)} == {"STOPPED"}


def test_a_wrong_token_holds_a_job_back(rig, ray):
    rig.connect("ray", ray, token="not-the-right-token")
    rig.start()
    job = rig.client.submit("ray", {"entrypoint": "true"})
    assert "answered 403" in eventually(lambda: job.refresh().stalled_reason)
    assert not job.state.ended


@pytest.mark.timeout(1800)
def test_of_200_jobs_none_is_lost_or_run_twice_though_workers_are_killed_during_submits(
    fleet, ray, monkeypatch
):
    # Each job costs Ray a process of 100 MB.
    fleet.connect("ray", ray, poll_interval=1, request_timeout=60, max_active=8)
    client, before, starts = fleet.client, set(ray.records()), ray.folder / "starts"
    jobs = [client.submit("ray", {"entrypoint": f"echo {number} >>{starts}"}) for number in range(200)]
    numbers, kills = itertools.count(1), []

    def kill_now_and_then(request):
        """By turns before Ray has the call, and when it has made the run but the worker has not heard."""
        number = next(numbers)
        reply = Response(503) if number % 40 == 30 else ray.relay(request)
        if number % 40 in (10, 30):
            fleet.processes[-1].kill()
            kills.append(reply.status)
        return reply

    def keep_a_worker():
        if not fleet.processes[-1].alive:
            fleet.worker()
        return all(job.refresh().state.ended for job in jobs)

    monkeypatch.setattr(ray, "create", kill_now_and_then)
    fleet.worker()
    eventually(keep_a_worker, timeout=1700, pause=0.5)

    assert min(kills.count(200), kills.count(503)) >= 4
    assert Counter((job.state, job.attempt) for job in jobs) == {("succeeded", 1): 200}
    made = {name: job["status"] for name, job in ray.records().items() if name not in before}
    assert made == {job.remote_id: "SUCCEEDED" for job in jobs}
    assert sorted(map(int, starts.read_text().split())) == list(range(200))
