"""A user's test of a workflow that waits, fans out, chooses and asks."""

import pytest

from jobworker.testing import failure, success

NIGHT = """\
name: night
defaults: { connection: etl }
warn_after: 1h
deadline: 5h
steps:
  file: { poke_interval: 30m, spec: {} }
  list: { after: file, spec_file: list.yaml }
  load: { after: list, for_each: after.list.outputs.parts, spec: { part: { $value: item } } }
  rare: { after: load, if: "after.load.outputs.results | length > 5", spec: {} }
  ask: { after: [load, rare], when: none_failed, approval: "Go?" }
  tidy: { after: ask, when: always, deadline: 4h, spec: {} }
"""


@pytest.fixture
def flow(kit, tmp_path):
    (tmp_path / "night.yaml").write_text(NIGHT)
    (tmp_path / "list.yaml").write_text("table: orders")
    kit.script("etl", *[failure()] * 3, success(), name="file")
    kit.script("etl", success({"parts": [1, 2]}), spec={"table": "orders"})
    return kit.client.submit_workflow("night.yaml")


def test_a_night_with_a_failed_item_that_is_marked_and_a_question_that_is_answered(kit, flow):
    kit.script("etl", failure(), spec={"part": 2})
    kit.advance("2h")
    [item] = kit.assert_submitted("etl", {"part": 2}, name="load")
    assert (item.step, item.state) == ("load[1]", "failed")
    item.mark_succeeded({"rows": 0})
    kit.advance()
    flow.refresh().steps["ask"].approve()
    assert (flow.wait().state, flow.steps["rare"].skipped) == ("succeeded", True)
    assert [each.event for each in kit.workflow_notifications] == ["late", "failed", "approval", "succeeded"]


def test_time_that_is_skipped_is_not_taken_for_a_restore(kit, flow, caplog):
    kit.drain()
    assert (flow.refresh().state, "restored" in caplog.text) == ("failed", False)
    assert not any(job.run_may_be_alive for job in flow.jobs.values())


def test_a_wait_that_cannot_end_says_what_to_do(kit, monkeypatch):
    monkeypatch.setattr("jobworker.testing.world._MOST_POKES", 5)
    with pytest.raises(AssertionError, match=r"approval: Go.*answer its question"):
        kit.client.submit("etl", {}, approval="Go?").wait()
    kit.script("etl", failure())
    assert kit.client.submit("etl", {}, poke_interval="1m", deadline="10m").wait().state == "timed_out"
    kit.client.submit("etl", {}, poke_interval="1m", name="file")
    with pytest.raises(AssertionError, match="the sensor file has failed 5 pokes"):
        kit.drain()
