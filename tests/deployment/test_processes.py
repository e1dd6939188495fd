"""The Procfile under honcho, and what SIGTERM does to a worker."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from jobworker.simulators.ports import free_port
from jobworker.simulators.service import FOREVER, Plan
from tests.support.waiting import eventually

PROCFILE = Path(__file__).parents[2] / "Procfile"


def answers(url):
    with suppress(requests.ConnectionError):
        return requests.get(url, timeout=30).ok


def test_the_procfile_runs_a_job_on_the_platforms_redis_and_port(fleet, databricks):
    port = free_port()
    fleet.connect("etl", databricks)
    client = fleet.client
    fleet.environment = {
        "REDIS_URL": fleet.config.pop("redis_url"),
        "PORT": str(port),
        "JOBWORKER_WEB_PORT": "0",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    honcho = fleet.run(sys.executable, "-m", "honcho", "-f", PROCFILE, "-d", fleet.folder, "start")

    honcho.await_line("beat: Starting")
    assert client.submit("etl", databricks.spec("load")).wait(60).state == "succeeded"
    eventually(lambda: answers(f"http://127.0.0.1:{port}/healthcheck"))
    console = eventually(lambda: re.search(r"The console is at (\S+/)", honcho.log))[1]
    assert answers(f"{console}api/v1/jobs")

    children = psutil.Process(honcho.popen.pid).children(recursive=True)
    honcho.signal(signal.SIGTERM)
    honcho.popen.wait(30)
    assert psutil.wait_procs(children, timeout=30)[1] == []
    assert "Warm shutdown" in honcho.log


def test_sigterm_finishes_a_call_in_flight_and_hands_the_lanes_over(fleet, service):
    fleet.config["lease"] = "1h"
    fleet.connect("etl", service, request_timeout=90)
    service.plan = Plan(duration=FOREVER)
    leaving, client = fleet.worker(), fleet.client
    polled = client.submit("etl", service.spec("polled"))
    eventually(lambda: polled.refresh().state == "running")
    slow = service.inject("slow_reply", on="create", seconds=90)
    in_flight = client.submit("etl", service.spec("in-flight"))
    eventually(lambda: len(service.runs) == 2)

    leaving.signal(signal.SIGTERM)
    leaving.await_line("Warm shutdown")
    queued = client.submit("etl", service.spec("queued"))
    assert (leaving.alive, in_flight.refresh().remote_id) == (True, None)
    slow.lift()
    assert leaving.popen.wait(30) == 0
    assert in_flight.refresh().remote_id in service.runs
    assert queued.refresh().state == "queued"

    fleet.worker()
    eventually(lambda: len(service.runs) == 3)
    for run in service.runs.values():
        run.finish()
    assert [job.wait(30).state for job in (polled, in_flight, queued)] == ["succeeded"] * 3
    assert service.count("create") == 3
