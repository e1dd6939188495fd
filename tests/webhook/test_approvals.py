"""How the sinks hear of a question."""

import json


def test_only_a_webhook_that_asks_for_workflows_gets_the_question_and_its_link(desk, receiver):
    desk.config["web_url"] = "https://jobs.example.com"
    desk.sinks(asks=receiver.settings() | {"workflows": True, "states": []}, other=receiver.settings())
    job = desk.submit(approval="Go?")
    desk.tick()
    [event] = [event for event in receiver.events if event["type"] != "jobworker.job.queued"]
    data = event["data"]
    assert (event["type"], data["question"]) == ("jobworker.job.approval", "Go?")
    assert data["answer_url"] == f"https://jobs.example.com/jobs/{job.id}"
    assert job.approve(seen=data["sequence"]).question is None


def test_slack_gets_a_steps_question_as_text_with_a_link_or_else_the_command(desk, slack, no_rate_limit):
    steps = {"publish": {"connection": "etl", "spec": {"job_id": 42}, "approval": "Go, <!channel>?"}}
    for web_url in (None, "https://jobs.example.com"):
        desk.config |= {"web_url": web_url} if web_url else {}
        desk.sinks(chat=slack.settings() | {"workflows": True, "at_once": True})
        job = desk.client.submit_workflow({"name": "night", "steps": steps}).jobs["publish"]
        desk.tick()
        text = json.dumps(slack.messages[-1])
        assert "night/publish waits for approval" in text
        assert "Go, &lt;!channel&gt;?" in text
        assert (f"<{web_url}/jobs/{job.id}|Approve or reject>" if web_url else f"approve {job.id}") in text
