"""An urgent job takes the only slot from a long one, which then runs again."""

import subprocess
import sys
import tempfile
from pathlib import Path

import jobworker
from jobworker.demo.tables import toml_table
from jobworker.simulators.databricks import DatabricksSimulator
from jobworker.simulators.redis import RedisServer
from jobworker.simulators.service import FOREVER, Plan
from jobworker.simulators.swarming import SwarmingSimulator


def play(client: jobworker.Client, service: DatabricksSimulator) -> None:
    service.script("backfill", Plan(duration=FOREVER))  # its first run only
    backfill = client.submit("gpu", service.spec("backfill"))
    next(job for job in client.watch([backfill], timeout=60) if job.state == "running")

    urgent = client.submit("gpu", service.spec("urgent"), priority=10)
    urgent.wait(60)
    backfill.wait(60)
    for run in service.runs.values():
        print(f"{run.name}: {run.phase}")


with (
    RedisServer() as redis,
    DatabricksSimulator() as service,
    SwarmingSimulator() as scheduler,
    tempfile.TemporaryDirectory() as folder,
):
    tables = (
        toml_table(None, {"redis_url": redis.url, "tick": "250ms"}),
        toml_table("connections.gpu", service.settings() | {"max_active": 1, "poll_interval": "250ms"}),
        toml_table("sinks.scheduler", scheduler.settings()),
    )
    config = Path(folder, "jobworker.toml")
    config.write_text("\n".join(tables))
    command = [sys.executable, "-m", "jobworker", "worker", "--config", str(config)]
    with (
        Path(folder, "worker.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as worker,
        jobworker.Client(config) as client,
    ):
        try:
            play(client, service)
        finally:
            worker.terminate()
