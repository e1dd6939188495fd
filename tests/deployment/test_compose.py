"""docker-compose.yml without Docker: its commands and health checks, as processes on loopback."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
import requests
import yaml

from jobworker.config import plugins
from jobworker.simulators.ports import free_port
from jobworker.simulators.redis import RedisServer
from tests.support.fleet import Fleet
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker-compose.yml").read_text()
VARIABLES = {"REDIS_PASSWORD": "r3d1spassword", "FLOWER_PASSWORD": "fl0werpassword"}


def test_ports_are_private_and_passwords_have_no_default():
    services = yaml.safe_load(COMPOSE)["services"].values()
    assert {port.split(":")[0] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    assert set(re.findall(r"\$\{(\w+_PASSWORD)(..)", COMPOSE)) == {(name, ":?") for name in VARIABLES}


def on_loopback(text, ports):
    text = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda match: VARIABLES[match[1]], text)
    text = re.sub(r"(?<=[/@])[a-z-]+(?=:\d{4})|0\.0\.0\.0", "127.0.0.1", text)
    return re.sub(r"\b\d{4}\b", lambda match: str(ports.get(match[0], match[0])), text)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.usefixtures("needs_redis_server")
def test_every_service_runs_and_passes_its_health_check(tmp_path):
    _, *arguments = yaml.safe_load(on_loopback(COMPOSE, {}))["services"]["redis"]["command"]
    with RedisServer(*arguments) as redis, closing(Fleet(redis, tmp_path)) as fleet:
        ports = {"6379": redis.port} | {port: free_port() for port in re.findall(r"--port (\d+)", COMPOSE)}
        services = yaml.safe_load(on_loopback(COMPOSE, ports))["services"]
        fleet.config = tomllib.loads(on_loopback((ROOT / "deploy/simulators.toml").read_text(), ports))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

        def run(service, *command):
            fleet.environment = {**service.get("environment", {}), "PATH": path}
            fleet.environment.pop("JOBWORKER_CONFIG", None)
            return fleet.run(*command)

        database = services.pop("redis")
        check = database["healthcheck"]["test"].replace("redis-cli", f"redis-cli -p {redis.port}")
        subprocess.run(check, shell=True, env={**database["environment"], "PATH": path}, check=True)

        started = {
            name: run(each, "jobworker", *shlex.split(each["command"])) for name, each in services.items()
        }
        for name, service in services.items():
            if "profiles" in service:
                started[name].await_line("Simulating")

        fleet.config["redis_url"] = services["worker"]["environment"]["JOBWORKER_REDIS_URL"]
        client, jobs = fleet.client, []
        for name in fleet.config["connections"]:
            with plugins.load("simulators", name)() as simulator:
                jobs.append(client.submit(name, simulator.spec("trial")))
        assert [job.wait(120).state for job in jobs] == ["succeeded"] * 5
        eventually(lambda: [(sink.backlog, sink.dead_letters) for sink in client.sinks()] == [(0, 0)])

        for service in services.values():
            if "profiles" not in service:
                check = service["healthcheck"]["test"][1:]
                eventually(lambda s=service, c=check: run(s, *c).popen.wait() == 0, timeout=60)
        flower = f"http://127.0.0.1:{ports['5555']}/"
        assert requests.get(flower, timeout=30).status_code == 401
        assert requests.get(flower, auth=("admin", VARIABLES["FLOWER_PASSWORD"]), timeout=30).ok
        listing = f"http://127.0.0.1:{ports['5556']}/api/v1/jobs"
        assert requests.get(listing, timeout=30).status_code == 401
        as_a_neighbour = {"Authorization": f"Bearer {VARIABLES['FLOWER_PASSWORD']}", "Host": "web:5556"}
        assert len(requests.get(listing, headers=as_a_neighbour, timeout=30).json()["jobs"]) == len(jobs)
        assert all(process.alive for process in started.values())


@pytest.mark.parametrize(
    ("option", "complaint"), [("--credential=token=x", "keys: secret"), ("--address=::1", "IPv4 address")]
)
def test_a_simulator_refuses_a_wrong_option(option, complaint):
    command = [sys.executable, "-m", "jobworker", "simulate", "webhook", option]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, complaint in result.stderr) == (2, True)
