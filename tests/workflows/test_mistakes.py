"""Slips that people make in a first workflow are refused with a remedy, and do not reach the service."""

import re

import pytest

from jobworker import ConfigError, InvalidOption, InvalidSpec
from jobworker.testing import Kit, success


def night(text, first="", **options):
    ingest = {"connection": "etl", "spec": {"x": first}}
    clean = {"connection": "etl", "after": "ingest", "spec": {"x": text}, **options}
    return {"name": "night", "params": {"day": "31"}, "steps": {"ingest": ingest, "clean": clean}}


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("${ingest.outputs.result}", "Write ${after.ingest.outputs.PATH}"),
        ("{{ after.ingest.outputs.result }}", "Write ${after.ingest.outputs.PATH}"),
        ("${after.zzz.id}", "Add it, under that name"),
        ("s3://lake/${day}/", "Did you mean '${params.day}'?"),
        ("{{ params.day }}", "Did you mean '${params.day}'?"),
        ("${scheduled_date-1d}", "Put it in the schedule's params"),
        ("s3://lake/${item}/", "${item} needs for_each"),
        ("${item.path}", "${item} needs for_each"),
        ({"$value": "ingest.outputs.rows"}, "Write after.ingest.outputs.rows"),
        ({"$value": "after.ingest.state == 'success'"}, "is never 'success'"),
    ],
)
def test_what_would_never_be_filled_in_is_refused(kit, text, remedy):
    with pytest.raises(InvalidSpec, match=re.escape(remedy)):
        kit.client.submit_workflow(night(text))
    assert not kit.submitted


@pytest.mark.parametrize(
    "text",
    [
        "for item in a b; do echo ${item}; done",
        "$${item} ${index}",
        "echo ${day} ${HOME}",
        "{{steps.ingest.outputs.x}}",
        "${other.outputs.x}",
        "$${ingest.outputs.x}",
    ],
)
def test_what_belongs_to_a_shell_or_a_service_passes(kit, text):
    flow = kit.client.submit_workflow(night(text, first="${params.day}")).wait()
    assert flow.jobs["clean"].spec == {"x": text}


@pytest.mark.parametrize(
    "option",
    [
        {"retry_on": "infrastructure"},
        {"retry_backoff": 2},
        {"retry_max_delay": "1h"},
        {"repair": True},
        {"when": "ended"},
    ],
)
def test_an_option_that_does_nothing_alone_is_refused(kit, option):
    wrong = f"{next(iter(option))} (does nothing without retries|needs after)"
    for call in (kit.client.submit, kit.client.preview):
        with pytest.raises(InvalidOption, match=wrong):
            call("etl", {}, **option)
    with pytest.raises((InvalidOption, InvalidSpec), match=wrong):
        kit.client.submit_workflow(night("", after=None, **option))
    assert kit.client.submit("etl", {}, retries=0, after=[], **option).wait().state == "succeeded"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"if": "after.ingest.state == 'failed'"}, "Add `when: ended`"),
        ({"if": "after.ingest.state != 'succeeded'"}, "Add `when: ended`"),
        ({"if": "after.ingest.state == 'success'", "when": "ended"}, "Did you mean 'succeeded'?"),
        ({"if": "'FAILED' != after.ingest.state", "when": "ended"}, "Did you mean 'failed'?"),
        ({"if": "after.ingest.state in ['failed', 'timeout']", "when": "ended"}, "Did you mean 'timed_out'?"),
        ({"when": "after.ingest.outputs.rows > 0"}, "Write a condition under `if`"),
        ({"foreach": [1]}, "Did you mean 'for_each'?"),
        ({"with_items": [1]}, "Did you mean 'for_each'?"),
        ({"trigger_rule": "all_done"}, "Did you mean 'when'?"),
        ({"for_each": [1], "name": "load-${item}"}, "name: ${item} is filled in only in the spec"),
        ({"for_each": [1], "labels": {"part": "${index}"}}, "labels: ${index} is filled in only in the spec"),
        ({"for_each": [1], "approval": "Load ${item.day}?"}, "approval: ${item} is filled in only"),
    ],
)
def test_a_step_that_would_not_do_what_it_says_is_refused(kit, options, remedy):
    with pytest.raises((InvalidOption, InvalidSpec), match=re.escape(remedy)):
        kit.client.submit_workflow(night("", **options))
    assert not kit.submitted


def test_only_a_jobs_own_state_is_held_to_the_known_ones(kit):
    kit.script("etl", success({"state": "success"}))
    condition = "after.ingest.outputs.state == 'success' and after.ingest.state not in ['skipped', 'failed']"
    flow = kit.client.submit_workflow(night("", **{"if": condition, "when": "ended"})).wait()
    assert flow.jobs["clean"].outcome == "succeeded"


@pytest.mark.parametrize(
    ("key", "remedy"),
    [("after", "at the submit"), ("warn_at", "[schedules.NAME]"), ("retries", "under defaults")],
)
def test_a_key_that_does_not_belong_at_the_top_is_sent_to_its_place(kit, key, remedy):
    with pytest.raises(InvalidSpec, match=re.escape(remedy)):
        kit.client.submit_workflow(night("") | {key: "1"})


def test_items_are_told_apart_in_a_piped_list(kit, shell):
    kit.client.submit_workflow(night("${item}", for_each=["a", "b"])).wait()
    names = [line.split("\t")[4] for line in shell.run("list").stdout.splitlines()]
    assert sorted(names) == ["clean", "clean[0]", "clean[1]", "ingest"]


def test_a_schedule_with_such_an_option_is_refused_as_the_config_loads():
    etl = {"kind": "databricks", "url": "http://127.0.0.1:9", "token": "made-up"}
    hourly = {"connection": "etl", "every": "1h", "spec": {"job_id": 42}, "retry_on": "infrastructure"}
    with pytest.raises(ConfigError, match="does nothing without retries"):
        Kit({"connections": {"etl": etl}, "schedules": {"hourly": hourly}})


@pytest.mark.parametrize(
    ("command", "text", "remedy"),
    [
        ("workflow submit", "steps: {a: {spec: {x: ${params.day}}}}", "Put text that holds ${...} in quotes"),
        ("workflow submit", "steps:\n\ta: 1", "Indent with spaces"),
        ("workflow submit", "params: [day]", "as `day: null`"),
        ("submit etl", "steps: {a: {connection: etl, spec: {}}}", "Run `jobworker workflow submit f.yaml`"),
        ("submit etl --when ended", "x: 1", "when needs after"),
    ],
)
def test_a_wrong_file_or_command_gets_its_remedy(kit, shell, command, text, remedy):
    (shell.folder / "f.yaml").write_text(text, newline="\r\n")
    assert remedy in shell.run(*command.split(), "f.yaml", status=2).stderr


def test_yaml_text_is_not_taken_for_a_path(kit):
    with pytest.raises(InvalidSpec, match="Give a path, or a mapping"):
        kit.client.submit_workflow("name: night\nsteps: {}\n")


def test_jobs_and_workflows_that_are_mixed_up_are_told_apart(kit, shell):
    flow = kit.client.submit_workflow(night(""), key="k")
    for word in (flow.id, "k"):
        assert f"workflow status {flow.id[:8]}" in shell.run("wait", word, status=2).stderr
    for word in (flow.jobs["clean"].id, "night"):
        assert flow.id in shell.run("workflow", "status", word, status=2).stderr
    assert shell.run("workflow", "status", "k").stdout.startswith(f"night ({flow.id}) with day=31: running\n")
    assert kit.client.submit("etl", {}, after=flow.jobs).after().keys() == {"ingest", "clean"}


def test_a_step_with_a_misspelt_output_is_corrected_in_place(kit):
    kit.script("etl", success({"result": "ok"}))
    definition = night("${after.ingest.outputs.reslt}")
    definition["steps"]["publish"] = {"connection": "etl", "after": "clean", "spec": {}}
    flow = kit.client.submit_workflow(definition).wait()
    assert flow.state == "failed"
    flow.jobs["clean"].retry({"x": "${after.ingest.outputs.result}"})
    assert flow.refresh().wait().state == "succeeded"
    assert flow.jobs["clean"].refresh().spec == {"x": "ok"}


def test_labels_that_are_joined_by_a_comma_get_a_warning(kit, shell):
    def warning(label):
        return shell.run("submit", "etl", "-", "--label", label, stdin="{}").stderr

    assert "repeat --label" in warning("team=ml,customer=acme")
    assert warning("teams=ml,bi") == ""
