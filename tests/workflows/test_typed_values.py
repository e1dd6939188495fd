"""`$value`, `spec_file` and `defaults`."""

import json

import pytest

from jobworker.backends.outputs import unavailable
from jobworker.config import load_config
from jobworker.config.schedule import Schedule
from jobworker.errors import InvalidOption, InvalidSpec
from jobworker.spec.workflow import read_workflow
from jobworker.testing import Kit, success

CONNECTIONS = {
    "here": {"kind": "shell"},
    "etl": {"kind": "databricks", "url": "http://127.0.0.1:1", "token": "made-up"},
}


@pytest.fixture
def real(monkeypatch, tmp_path):
    """A kit that has the real backends' rules."""
    monkeypatch.chdir(tmp_path)
    with Kit({"connections": CONNECTIONS}) as kit:
        yield kit


def value(path):
    return {"$value": f"after.first-step.outputs.{path}"}


def second(kit, spec, outputs=None, connection="here", params=None, given=None):
    kit.script("here", success(outputs or {}), name="first-step")
    steps = {
        "first-step": {"connection": "here", "spec": {"command": ["true"]}},
        "second": {"connection": connection, "after": "first-step", "spec": spec},
    }
    flow = kit.client.submit_workflow({"name": "flow", "params": params, "steps": steps}, given)
    return flow.wait().jobs["second"]


def call(**args):
    return {"python": "steps:double", "args": args}


def test_a_value_keeps_its_type_and_is_not_filled_in_again(real):
    outputs = {"n": 2, "nil": None, "more": [True, {"$value": "1"}, "${after.first-step.id}"]}
    spec = call(n=value("n"), nil=value("nil"), more=value("more"), big=value("n > 1"))
    assert second(real, spec, outputs).spec["args"] == outputs | {"big": True}


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        (call(n="${after.first-step.outputs.n}"), 'Write {"$value": "after.first-step.outputs.n"}'),
        (call(n=value("m")), "no output 'm'"),
        (call(n=value("parts")), "it was cut"),
        (call(n=value("parts | length")), "it was cut"),
        (call(n=value("n > '1'")), "cannot be compared"),
        (call(n=[value("large")] * 20), "over 1 MiB"),
        ({"command": [value("shell"), "-c", "${after.first-step.outputs.code}"]}, "read as code"),
        ({"command": [value("shell"), "-c", value("code")]}, "read as code"),
    ],
)
def test_a_value_that_does_not_fit_fails_the_step_with_no_run(real, spec, complaint):
    outputs = {"n": 2, "parts": [unavailable("it was cut")], "shell": "sh", "code": "echo hi"}
    job = second(real, spec, outputs | {"large": "x" * 100_000})
    assert (job.state, job.error_kind, job.remote_id) == ("failed", "refused", None)
    assert complaint in job.error


def test_text_and_references_within_text_stay_good_arguments(real):
    spec = call(a="${after.first-step.outputs.a}", n="n=${after.first-step.outputs.n}")
    assert second(real, spec, {"a": "2", "n": 2}).spec["args"] == {"a": "2", "n": "n=2"}


@pytest.mark.parametrize(
    ("field", "output", "complaint"),
    [
        ("job_parameters", {"x": "{{secrets/a/b}}"}, "may expand"),
        ("dbt_commands", ["dbt run; true"], "read as code"),
        ("jobworker", {"token": "admin"}, "uses a secret of the workers"),
    ],
)
def test_what_is_within_a_value_is_data_too(real, field, output, complaint):
    job = second(real, {"job_id": 42, field: value("x")}, {"x": output}, "etl")
    assert (job.state, complaint in job.error) == ("failed", True), job.error


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"script": value("x")}, "Pass it in env"),
        ({"script": {"$value": "params.day"}}, "Pass it in env"),
        ({"command": ["sh", "-c", {"$value": "params.day"}]}, "Pass it in env"),
        ({"command": value("x")}, "whole command"),
        (value("x"), "whole spec"),
        ({"$value": "{'script': params.day}"}, "whole spec"),
        (call(n={"$value": "after.frist-step.outputs.n"}), "Did you mean 'first-step'"),
        (call(n={"$value": "after.first-step.n"}), "after the name comes"),
        (call(n={"$value": "params.dya"}), "Did you mean 'day'"),
        (call(n={"$value": "'${params.day}'"}), "Write the path bare"),
        (call(n={"$value": 3}), "is text"),
        (call(n=value("n") | {"other": 1}), "only key"),
        (call(n="${params.n}"), "would arrive as text"),
    ],
)
def test_a_mistake_is_refused_at_the_submit(real, spec, complaint):
    with pytest.raises(InvalidSpec, match=f"step 'second'.*{complaint}"):
        second(real, spec, params={"day": "x", "n": 2})


def test_a_parameter_has_its_defaults_type_also_if_it_is_given_as_text(real):
    odd = 'it\'s "ü" \\ params.n\n😀'
    spec = call(n={"$value": "params.n"}, both=value("n > params.n and [params.odd, params.map.a[0]]"))
    params = {"n": 1, "odd": None, "map": {"a": [-1.5]}}
    job = second(real, spec, {"n": 10}, params=params, given={"n": "9", "odd": odd})
    assert job.spec["args"] == {"n": 9, "both": [odd, -1.5]}
    with pytest.raises(InvalidSpec, match="must be a number"):
        second(real, spec, params=params, given={"n": "nine", "odd": ""})
    with pytest.raises(InvalidOption, match=r"holds \$value"):
        second(real, spec, params=params, given={"odd": value("n")})


def test_a_job_outside_a_workflow_takes_a_value_too(kit):
    kit.script("etl", success({"n": 2}), name="first")
    after = {"first-step": kit.client.submit("etl", {}, name="first")}
    assert kit.client.submit("etl", {"n": value("n")}, after=after).wait().spec == {"n": 2}
    for spec in ({"n": value("n")}, {"n": {"$value": "1"}}, {"n": {"$value": "params.n"}}):
        with pytest.raises(InvalidSpec):
            kit.client.submit("etl", spec)


FLOW = """
name: flow
params: { day: today }
defaults: { connection: here, retries: 2, when: ended, labels: { team: 7, tier: low } }
steps:
  a: { spec_file: specs/a.yaml }
  b: { after: a, retries: 0, labels: { tier: high }, spec: { command: [b] } }
"""


@pytest.fixture
def flow_file(tmp_path):
    (tmp_path / "flows/specs").mkdir(parents=True)
    (tmp_path / "flows/specs/a.yaml").write_text('command: [a, "${params.day}"]')
    (tmp_path / "flows/flow.yaml").write_text(FLOW)
    return tmp_path / "flows/flow.yaml"


def test_steps_get_the_defaults_and_their_files_spec(real, flow_file):
    a, b = real.client.submit_workflow(flow_file).jobs.values()
    assert (a.spec, a._record.retries, a.when) == ({"command": ["a", "today"]}, 2, "succeeded")
    assert (b.labels, b._record.retries, b.when) == ({"team": "7", "tier": "high"}, 0, "ended")


def test_a_schedule_publishes_the_content_of_a_spec_file(flow_file):
    table = {"cron": "@daily", "workflow": str(flow_file)}
    published = load_config({"connections": CONNECTIONS, "schedules": {"n": table}}).schedules["n"].encoded
    (flow_file.parent / "specs/a.yaml").unlink()
    assert Schedule.decode(published).definition.steps["a"].spec == {"command": ["a", "${params.day}"]}


def test_a_mapping_has_a_file_read_only_for_its_own_process(real, flow_file):
    flow = {"name": "flow", "steps": {"a": {"connection": "here", "spec_file": "a.json"}}}
    (flow_file.parents[1] / "a.json").write_text(json.dumps({"command": ["a"]}))
    assert real.client.submit_workflow(flow).jobs["a"].spec == {"command": ["a"]}
    with pytest.raises(InvalidSpec, match="not read over the API"):
        read_workflow(flow)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("specs/a.yaml", "specs/b.yaml", r"step 'a': .*specs/b.yaml: cannot be read"),
        ("specs/a.yaml", "specs/a.yaml, spec: {}", "not both"),
        ("specs/a.yaml", "[a]", "path of a file"),
        ("retries: 2", "retrys: 2", "defaults takes no 'retrys'. Did you mean 'retries'"),
        ("retries: 2", "after: a", "defaults takes no 'after'"),
    ],
)
def test_a_wrong_file_or_default_is_named(flow_file, old, new, complaint):
    flow_file.write_text(FLOW.replace(old, new))
    with pytest.raises(InvalidSpec, match=complaint):
        read_workflow(flow_file)
