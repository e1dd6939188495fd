import pytest

from jobworker.config import load_config
from jobworker.errors import ConfigError
from tests.webhook.test_slack import CONSOLE, shown

pytestmark = pytest.mark.usefixtures("no_rate_limit")


def fail_a_night(desk, labels=None):
    load = {"connection": "etl", "spec": {"job_id": 1}}
    steps = {"load": load, "publish": {"connection": "ml", "spec": {"job_id": 2}, "after": "load"}}
    flow = desk.client.submit_workflow({"name": "night", "steps": steps}, labels=labels)
    flow.jobs["load"].abandon()
    desk.store.dependencies.work_off_notes()
    desk.tick(after=10)
    desk.tick(after=10)
    return flow.refresh()


def types(receiver):
    return [event["type"].removeprefix("jobworker.") for event in receiver.events]


def test_a_webhook_gets_the_ending_after_that_of_the_last_step(desk, receiver):
    desk.sinks(ops=receiver.settings() | {"workflows": True})
    flow = fail_a_night(desk)
    assert types(receiver)[-3:] == ["job.failed", "job.cancelled", "workflow.failed"]
    event, load = receiver.events[-1], flow.jobs["load"]
    expected = {"id": flow.id, "name": "night", "state": "failed", "step": "load", "error": load.error}
    assert (event["subject"], event["data"].items() >= expected.items()) == (flow.id, True)


@pytest.mark.parametrize(
    ("table", "is_sent"),
    [
        ({"workflows": False, "late": True}, False),
        ({"connections": ["ml"], "labels": {"team": "a"}}, True),
        ({"connections": ["other"]}, False),
        ({"labels": {"team": "b"}}, False),
    ],
)
def test_filters_apply(desk, receiver, table, is_sent):
    desk.config["connections"]["other"] = desk.config["connections"]["ml"]
    desk.sinks(ops=receiver.settings() | {"workflows": True, "states": []} | table)
    fail_a_night(desk, {"team": "a"})
    assert types(receiver) == ["workflow.failed"] * is_sent


def test_a_refused_one_is_a_dead_letter_that_can_be_replayed(desk, receiver):
    desk.sinks(ops=receiver.settings() | {"workflows": True, "batch": False})
    receiver.refuse = lambda event: "workflow" in event["type"]
    flow = fail_a_night(desk)
    desk.fail()
    desk.tick(after=600)
    assert [letter.change.id for letter in desk.client.dead_letters("ops")] == [flow.id]
    receiver.refuse = lambda _: False
    desk.client.replay("ops")
    desk.tick(after=600)
    assert (types(receiver)[-1], receiver.events[-1]["data"]["step"]) == ("workflow.failed", "load")


def test_slack_gets_one_message_with_the_step_its_cause_and_links(desk, slack):
    desk.config["web_url"] = CONSOLE
    desk.sinks(chat=slack.settings() | {"workflows": True, "labels": {"team": "a"}})
    flow = fail_a_night(desk, {"team": "a"})
    [message], load = slack.messages, flow.jobs["load"]
    assert message["text"].endswith("night failed at step load")
    for part in (load.error[:30], f"{CONSOLE}/jobs/{load.id}|", f"{CONSOLE}/workflows/{flow.id}|"):
        assert part in shown(message)


def test_slack_still_tells_of_a_step_whose_own_label_it_asks_for(desk, slack):
    desk.sinks(chat=slack.settings() | {"workflows": True, "labels": {"team": "a"}})
    load = {"connection": "etl", "spec": {"job_id": 1}, "labels": {"team": "a"}}
    desk.client.submit_workflow({"name": "night", "steps": {"load": load}}).jobs["load"].abandon()
    desk.tick(after=10)
    [message] = slack.messages
    assert message["text"].endswith("night/load failed on etl")


def test_slack_says_which_time_of_a_schedule_it_was(desk, slack):
    desk.sinks(chat=slack.settings() | {"workflows": True})
    steps = {"load": {"connection": "etl", "spec": {"job_id": 1}}}
    desk.client.set_schedule("night", {"cron": "30 2 * * *", "workflow": {"name": "night", "steps": steps}})
    desk.client.fire("night", at="2026-01-31").jobs["load"].abandon()
    desk.tick(after=10)
    desk.tick(after=10)
    [message] = slack.messages
    assert "scheduled for 2026-01-31 02:30 UTC" in shown(message)


def test_a_scheduler_cannot_ask_for_them():
    scheduler = {"kind": "swarming", "url": "http://127.0.0.1:9", "scheduler_id": "a", "workflows": True}
    with pytest.raises(ConfigError, match="cannot be told of workflows"):
        load_config({"sinks": {"queue": scheduler}})
