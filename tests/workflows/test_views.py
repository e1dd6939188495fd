"""What the terminal, Flower and the report show of fan-outs, waits and long names."""

import io
import json
import re

import pytest
from rich.console import Console

from jobworker.celery.flower.rows import event_fields, row_of
from jobworker.cli.steps import Drawing, StepBoard
from jobworker.cli.tables import job_table
from jobworker.testing import failure, running, success
from jobworker.wording import abridged

NIGHT = """\
name: night
params: { parts: [0, 1, 2, 3, 4, 5] }
defaults: { connection: etl }
on_end: { task: shop.over }
steps:
  file: { poke_interval: 5m, deadline: 6h, spec: {} }
  rare: { if: false, spec: {} }
  ask: { approval: "Go?" }
  load: { for_each: params.parts, max_active: 4, retries: 0, spec: { part: { $value: item } } }
  tidy: { after: load, when: always, retries: 2, spec: { parts: { $value: params.parts } } }
"""


@pytest.fixture
def flow(kit, shell):
    (shell.folder / "night.yaml").write_text(NIGHT)
    kit.script("etl", failure("no file"), name="file")
    kit.script("etl", running(), spec={"part": 0})
    for part in (2, 5):
        kit.script("etl", failure(f"bad part {part}"), spec={"part": part})
    flow = kit.client.submit_workflow(shell.folder / "night.yaml", key="k")
    kit.advance("1m")
    return flow.refresh()


def words(text, count):
    return [line.split()[:count] for line in text.splitlines()]


def test_the_drawing_tells_the_waits_apart_and_has_a_fan_out_as_one_row(flow, shell):
    drawn = shell.run("workflow", "status", "k").stdout
    assert words(drawn, 3)[3:8] == [
        ["◔", "file", "not_yet"],
        ["○", "rare", "skipped"],
        ["?", "ask", "asking"],
        ["▣", "load", "fanned_out"],
        ["╰─●", "tidy", "queued"],
    ]
    assert "6 items: 2 failed, 1 running, 3 succeeded" in drawn.splitlines()[6]
    assert re.findall(r"(load\[\d\]) \(job \w+\): (.*)", drawn) == [
        ("load[2]", "bad part 2"),
        ("load[5]", "bad part 5"),
    ]
    assert "2 failed, 1 running" in shell.run("status", flow.steps["load"].id).stdout


def test_a_fan_out_opens_into_pages_with_the_failed_items_first(flow, shell):
    def page(*flags):
        said = shell.run("workflow", "items", "k", "load", "--json", *flags)
        return [
            json.loads(line)["spec"]["part"] for line in said.stdout.splitlines()
        ], "--skip" in said.stderr

    assert page("--limit", "0") == ([2, 5, 0, 1, 3, 4], False)
    assert page("--skip", "1", "--limit", "3") == ([5, 0, 1], True)
    assert page("--state", "succeeded", "--skip", "1", "--limit", "2") == ([3, 4], False)
    assert words(shell.run("workflow", "items", "k", "load").stdout, 2)[1] == ["load[2]", "failed"]
    assert "Did you mean 'load'" in shell.run("workflow", "items", "k", "lod", status=2).stderr


def test_a_wait_shows_the_counts_as_they_move(kit):
    kit.script("etl", success(after="1h"))
    load = {"connection": "etl", "for_each": [1, 2, 3], "max_active": 1, "spec": {}}
    flow = kit.client.submit_workflow({"name": "n", "steps": {"load": load}})
    assert {job.item_counts.get("succeeded", 0) for job in flow.watch()} == {0, 1, 2, 3}


def test_a_wait_says_that_the_workflow_is_being_cancelled(kit, flow, capsys):
    with StepBoard(flow, Drawing(flow)) as board:
        kit.client.get_workflow(flow.id).cancel()
        for job in flow.watch():
            board.update(job)
    assert capsys.readouterr().err.count("The workflow is being cancelled.") == 1


def test_a_repeated_key_says_so_too(flow, shell):
    flow.cancel()
    assert "already (being cancelled)" in shell.run("workflow", "submit", "night.yaml", "--key", "k").stderr
    assert "being cancelled" in shell.run("workflow", "list").stdout


def test_a_dry_run_draws_the_steps_and_prints_their_options(flow, shell):
    said = shell.run("workflow", "submit", "night.yaml", "--dry-run")
    assert [" ".join(line.split()) for line in said.stderr.splitlines()[1:7]] == [
        "● file etl pokes every 5m00s for up to 6h00m",
        "● rare etl if false",
        "● ask etl asks: Go?",
        "▣ load etl 6 items, 4 at a time",
        "╰─● tidy etl when always",
        "At its end it sends the task shop.over.",
    ]
    tidy = json.loads(said.stdout.splitlines()[-1])
    assert (tidy["retries"], tidy["spec"]) == (2, {"parts": [0, 1, 2, 3, 4, 5]})


@pytest.mark.parametrize(
    "shape", ["transform_customer_orders_{:02}", "transform_customer_{:02}_orders_by_region"]
)
def test_ten_long_names_are_told_apart_in_80_columns(kit, monkeypatch, shape):
    monkeypatch.setenv("COLUMNS", "80")
    names = [shape.format(number) for number in range(10)]
    steps = {name: {"connection": "etl", "spec": {}, "after": names[:at]} for at, name in enumerate(names)}
    flow = kit.client.submit_workflow({"name": "night", "steps": steps})
    jobs = list(flow.steps.values())[1:]
    for table, column in (Drawing(flow).table(jobs), 0), (job_table(jobs), 2):
        Console(file=(screen := io.StringIO()), width=80).print(table)
        rows = [line.split() for line in screen.getvalue().splitlines()[1:]]
        assert (len({row[column] for row in rows}), all("queued" in row for row in rows)) == (9, True)


def test_a_long_name_loses_its_middle():
    assert abridged(["short", "abcdefghij"], 7) == {"short": "short", "abcdefghij": "abc…hij"}


def test_flower_and_the_report_name_a_step_with_its_workflow(kit, flow):
    item = flow.jobs["load[2]"]
    for fields in event_fields(item._record, None), row_of(item._snapshot, None, ()):
        assert (fields["name"], "'step': 'load[2]'" in fields["kwargs"]) == ("night/load", True)
    alone = kit.client.submit("etl", {}, name="tidy")
    rows = {row.group: row.jobs for row in kit.client.report(by="name").rows}
    assert (rows["night/tidy"], rows["tidy"]) == (1, 1)
    assert list(kit.client.list(name="night/tidy")) == [flow.jobs["tidy"]]
    assert list(kit.client.list(name="tidy", without="workflow")) == [alone]
    assert len(list(kit.client.list(name="tidy"))) == 2
