"""What the example's README says, on real commands."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.local.conftest import folder  # noqa: F401
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/nightly"
ORDERS = (EXAMPLE / "orders.csv").read_text()


@pytest.fixture
def shell(folder):  # noqa: F811
    for name in ("workflow.yaml", "steps.py"):
        shutil.copy(EXAMPLE / name, folder.folder)
    return folder


def start(shell):
    return shell.start("run", "workflow.yaml", "--key", "tonight")


def deliver(shell, orders):
    (shell.folder / "inbox.csv").write_text(orders)


def answer(shell, run, verb, question):
    assert any(question in line for line in run.stderr)
    assert (shell.folder / "scratch").exists()
    assert not (shell.folder / "published.json").exists()
    shell.run(*re.search(rf"jobworker ({verb} \w+)", run.stderr.readline())[1].split())
    run.communicate()


def jobs(shell):
    return json.loads(shell.run("workflow", "status", "tonight", "--json").stdout)["jobs"]


def loads(shell):
    items = shell.run("workflow", "items", "tonight", "load", "--json").stdout.splitlines()
    return sorted(map(json.loads, items), key=lambda item: item["step"])


def test_it_waits_loads_skips_asks_publishes_and_cleans_up(shell):
    run = start(shell)
    assert any("wait" in line and "queued" in line for line in run.stderr)
    eventually(lambda: jobs(shell)["wait"]["attempt"] > 1, timeout=60)
    deliver(shell, ORDERS)
    answer(shell, run, "approve", "Publish 6 orders worth 600?")

    assert run.returncode == 0
    published = json.loads((shell.folder / "published.json").read_text())
    assert published == {"orders": 6, "amount": 600, "refunds": 0}
    assert [item["state"] for item in loads(shell)] == ["succeeded"] * 3
    assert jobs(shell)["refunds"]["error_kind"] == "skipped"
    assert not (shell.folder / "scratch").exists()


def test_a_bad_region_is_loaded_again_alone_and_a_rejection_publishes_nothing(shell):
    deliver(shell, ORDERS + "7,south,lots\n")
    shell.run_apart("run", "workflow.yaml", "--key", "tonight", status=1)
    assert not (shell.folder / "scratch").exists()

    deliver(shell, ORDERS + "7,south,-15\n")
    run = start(shell)
    answer(shell, run, "reject", "Publish 7 orders worth 585?")

    assert run.returncode == 1
    assert [item["attempt"] for item in loads(shell)] == [1, 2, 1]
    assert (shell.folder / "refunds.csv").read_text() == "7,south,-15\n"
    assert not (shell.folder / "published.json").exists()
    assert not (shell.folder / "scratch").exists()
