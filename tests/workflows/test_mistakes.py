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
    ],
)
def test_what_would_never_be_filled_in_is_refused(kit, text, remedy):
    with pytest.raises(InvalidSpec, match=re.escape(remedy)):
        kit.client.submit_workflow(night(text))
    assert not kit.submitted


@pytest.mark.parametrize(
    "text",
    ["echo ${day} ${HOME}", "{{steps.ingest.outputs.x}}", "${other.outputs.x}", "$${ingest.outputs.x}"],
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
