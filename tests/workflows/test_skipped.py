"""Wherever people look, a skipped step says so, and is no failure and no cancel."""

import json

import pytest
from celery.events.state import State as FlowerState
from celery.exceptions import TaskRevokedError

from jobworker.celery.flower.rows import EVENT_OF_OUTCOME, event_fields
from jobworker.cli.monitoring.metrics import _connection_metrics
from jobworker.job import State
from jobworker.settings.selection import Selection
from jobworker.sinks.slack.messages import Messages
from tests.kit.test_celery import job, make_app, unmounted  # noqa: F401  a fixture

FLOW = """\
name: night
defaults: { connection: etl }
steps:
  work: { spec: {} }
  extra: { after: work, when: ended, if: after.work.state != 'succeeded', spec: {} }
  join: { after: [work, extra], when: none_failed, spec: {} }
"""


@pytest.fixture
def flow(kit, tmp_path):
    (tmp_path / "night.yaml").write_text(FLOW)
    return kit.client.submit_workflow(tmp_path / "night.yaml").wait()


@pytest.fixture
def skip(kit, flow):
    [change] = [change for change in kit.notifications if change.skipped]
    return change


def test_the_command_line(flow, shell):
    extra = flow.jobs["extra"].id
    for command in (
        ["list"],
        ["status", extra],
        ["wait", extra],
        ["workflow", "wait", flow.id],
        ["stats"],
        ["top"],
    ):
        said = shell.run(*command)
        assert "skipped" in said.stdout + said.stderr, command
        assert "cancel" not in said.stdout + said.stderr, command


def test_a_dry_run_shows_the_conditions(kit, shell):
    (shell.folder / "night.yaml").write_text(FLOW)
    lines = shell.run("workflow", "submit", "night.yaml", "--dry-run").stdout.splitlines()
    _, extra, join = map(json.loads, lines)
    assert (extra["if"], join["when"]) == ("after.work.state != 'succeeded'", "none_failed")


def test_filters_and_a_retry_of_all_that_went_wrong(kit, flow):
    assert list(kit.client.list(state="cancelled")) == []
    assert list(kit.client.list(state="skipped", ended_since="1h")) == [flow.jobs["extra"]]
    assert len(list(kit.client.list())) == 3
    assert kit.client.retry_many(all=True).jobs == []


def test_reports_and_metrics_also_after_a_retry(kit, flow):
    flow.jobs["work"].retry()
    assert kit.client.stats().connections[0].skipped == 0
    flow.wait()
    total = kit.client.report().total
    assert (total.skipped, total.cancelled, total.failures) == (1, 0, {})
    samples = [sample for metric in _connection_metrics(kit.client.stats()) for sample in metric.samples]
    counts = {sample.labels["state"]: sample.value for sample in samples if "state" in sample.labels}
    assert (counts["skipped"], counts["cancelled"]) == (1, 0)


@pytest.mark.parametrize(
    ("states", "told"), [(set(State), True), ({"failed", "cancelled"}, False), ({"succeeded"}, False)]
)
def test_a_sink_for_bad_endings_is_not_told(skip, states, told):
    assert Selection(states, False, (), {}).wants(skip) is told


def test_slack(skip):
    messages = Messages("default", None)
    assert messages.digest([skip])["text"] == "night/extra was skipped on etl"
    assert messages.digest([skip, skip])["text"] == "Jobs: 2 skipped"


def test_flower(skip):
    flower = FlowerState()
    clock = {"hostname": "w", "timestamp": 1, "local_received": 1, "clock": 1}
    for kind in ("received", EVENT_OF_OUTCOME[skip.outcome]):
        flower.event({"type": f"task-{kind}", **event_fields(skip, None), **clock})
    assert flower.tasks[skip.id].state == "SKIPPED"
    assert flower.tasks[skip.id].result.startswith("skipped: its `if` is false")


def test_celery_calls_no_errback_and_on_end_is_told_that_it_was_skipped(kit, flow):
    app = make_app()
    alert = job("alert", after=flow.id, when="failed", on_end=app.tasks["note"].s())
    result = (alert | job("never")).on_error(app.tasks["on_error"].s()).delay()
    with pytest.raises(TaskRevokedError, match="was skipped: no job that it runs after has failed"):
        result.get()
    kit.drain()
    assert [(each["name"], each["error_kind"]) for each in app.seen] == [("alert", "skipped")]
