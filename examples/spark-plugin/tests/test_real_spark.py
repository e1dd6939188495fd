"""Jobs through a real worker to a real Spark cluster on loopback.

Opt in with REAL_SPARK=1. It needs this plugin and pyspark installed, a JDK 17 and redis-server.
"""

import os
import subprocess
import time
from pathlib import Path

import pytest

import jobworker
from jobworker.processes import JOBWORKER, Children
from jobworker.simulators.ports import free_port
from jobworker.simulators.redis import RedisServer

pytestmark = pytest.mark.skipif(os.environ.get("REAL_SPARK") != "1", reason="opt in with REAL_SPARK=1")

HOST = "127.0.0.1"


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.2)


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jar")
    subprocess.run(["javac", "-d", folder, Path(__file__).with_name("Act.java")], check=True)
    subprocess.run(["jar", "cf", "act.jar", "Act.class"], cwd=folder, check=True)
    return (folder / "act.jar").as_uri()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    import pyspark

    folder, home = tmp_path_factory.mktemp("spark"), Path(pyspark.__file__).parent
    port, rest_port = free_port(), free_port()
    master = f"spark://{HOST}:{port}"
    options = f"-Dspark.master.rest.enabled=true -Dspark.master.rest.port={rest_port}"
    spark = ["env", f"SPARK_HOME={home}", f"SPARK_LOCAL_IP={HOST}", f"SPARK_MASTER_OPTS={options}"]
    spark += ["SPARK_SCALA_VERSION=2.13", str(home / "bin/spark-class")]
    loopback = ["--host", HOST, "--webui-port", "0"]
    with RedisServer() as redis, Children(grace=10) as children:
        config = folder / "jobworker.toml"
        config.write_text(
            f'redis_url = "{redis.url}"\n[connections.spark]\nkind = "spark"\n'
            f'url = "http://{HOST}:{rest_port}"\nmaster = "{master}"\npoll_interval = "500ms"\n'
        )
        commands = {
            "master": [*spark, "org.apache.spark.deploy.master.Master", *loopback, "--port", str(port)],
            "worker": [*spark, "org.apache.spark.deploy.worker.Worker", *loopback, "-d", str(folder), master],
            "jobworker": [*JOBWORKER, "worker", "--config", str(config)],
        }
        for name, command in commands.items():
            children.start(name, command, log=folder / f"{name}.log")
        until(lambda: "Successfully registered" in (folder / "worker.log").read_text() or children.exited())
        assert not children.exited(), f"see the logs in {folder}"
        with jobworker.Client(config) as client:
            yield client


def act(client, jar, how):
    spec = {"appResource": jar, "mainClass": "Act", "appArgs": [how]}
    # A driver's own port goes by its own environment.
    return client.submit("spark", spec | {"environmentVariables": {"SPARK_LOCAL_IP": HOST}})


def test_a_job_that_succeeds(client, jar):
    job = act(client, jar, "succeed").wait(120)
    assert (job.state, job.remote_state) == ("succeeded", "FINISHED")


def test_a_job_that_fails(client, jar):
    job = act(client, jar, "fail").wait(120)
    assert (job.state, job.remote_state, job.error_kind) == ("failed", "FAILED", "remote")


def test_a_job_that_is_cancelled(client, jar):
    job = act(client, jar, "linger")
    until(lambda: job.refresh().state == "running")
    assert (job.cancel().wait(120).state, job.remote_state) == ("cancelled", "KILLED")


def test_a_missing_run(client):
    job = client.attach("spark", "driver-0")
    until(lambda: "knows no driver" in (job.refresh().stalled_reason or job.error or ""))
