import json
import subprocess
import sys
import tomllib
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from jobworker import Client
from jobworker.config import load_config
from jobworker.demo.tables import toml_table
from jobworker.job import Slice
from jobworker.sinks.swarming import SwarmingSink

EXAMPLE = Path(__file__).parents[2] / "examples/scheduler"


def test_the_example_prints_what_its_page_says(needs_redis_server):
    done = subprocess.run(
        [sys.executable, EXAMPLE / "preempt.py"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert f"$ python preempt.py\n{done.stdout}```" in (EXAMPLE / "README.md").read_text()


def test_simulate_serves_the_table_that_it_prints(shell):
    process = shell.start("simulate", "swarming")
    config = load_config(tomllib.loads("".join(iter(process.stdout.readline, "\n"))))
    with closing(SwarmingSink(config.sinks["swarming"], "test")) as sink:
        assert sink.cancellations() == []


@pytest.fixture
def config(shell, shared_redis, beast):
    tables = [toml_table(None, {"redis_url": shared_redis.url, "namespace": uuid.uuid4().hex})]
    tables += [toml_table(f"connections.{name}", beast.settings()) for name in ("gpu", "cpu")]
    (shell.folder / "spec.json").write_text(json.dumps(beast.spec("load")))
    (path := shell.folder / "jobworker.toml").write_text("\n".join(tables))
    return path


def test_submit_takes_dimensions_and_slices(shell, config):
    (shell.folder / "ways.yaml").write_text("- wait: 10m\n- connection: cpu\n")
    flags = ("--dimension", "os=a", "--dimension", "os=b", "--slices", "ways.yaml")
    job_id = shell.run("submit", "gpu", "spec.json", *flags).stdout.strip()
    with Client(config) as client:
        [found] = client.store.jobs.read([job_id])
    needs = ["os:a", "os:b"]
    assert list(found.record.slices) == [Slice("gpu", needs, 600_000), Slice("cpu", needs)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--dimension", "gpu"], "write KEY=VALUE"), (["--slices", "spec.json"], "slices are a list")],
)
def test_submit_refuses_wrong_ones(shell, config, flags, message):
    assert message in shell.run("submit", "gpu", "spec.json", *flags, status=2).stderr
