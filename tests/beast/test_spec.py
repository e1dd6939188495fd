import json
import re
import subprocess
import sys

import pytest
from cryptography.fernet import Fernet

from jobworker.backends.base import Submission
from jobworker.backends.beast import Argument, Socket, beast_job
from jobworker.demo.tables import toml_table
from jobworker.errors import InvalidSpec, Refused
from jobworker.operations.outputs import fit_outputs
from jobworker.simulators.server import Response


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"jobName": None}, "needs jobName"),
        ({"jobName": 7}, "jobName must be text"),
        ({"jobName": ".."}, "jobName must be text"),
        ({"clientTag": ""}, "clientTag must be text"),
        ({"client_tag": "t"}, "spells client_tag as clientTag"),
        ({"inputs": "a|b|c"}, "inputs must be a list"),
        ({"inputs": ["a|b|c", "a|b"]}, 'inputs[1] must be "alias|path|format"'),
        ({"inputs": ["a|b|c|d"]}, 'inputs[0] must be "alias|path|format"'),
        ({"outputs": ["a||c"]}, "outputs[0] needs dataPath"),
        ({"outputs": [{"alias": "a", "dataPath": "b"}]}, "outputs[0] needs dataFormat"),
        ({"extraArgs": []}, "extraArgs must be an object"),
        ({"extraArgs": {"a": None}}, "extraArgs.a must be text"),
        ({"extraArgs": {"a": [1]}}, "extraArgs.a must be text"),
        ({"extraArgs": {"a": {}}}, "extraArgs.a must have either"),
        ({"extraArgs": {"a": {"env": ""}}}, "extraArgs.a must have either"),
        ({"extraArgs": {"a": {"env": "A", "value": "b"}}}, "extraArgs.a must have either"),
        ({"extraArgs": {"a": {"env": "A", "encrypted": True}}}, "Did you mean 'encrypt'?"),
        ({"extraArgs": {"a": {"env": "A", "quote": "no"}}}, "Expected `bool`"),
        ({"expectedParallelism": True}, "expectedParallelism must be"),
        ({"expectedParallelism": -1}, "expectedParallelism must be"),
    ],
)
def test_a_bad_spec_is_refused_by_field(backend, fields, message):
    with pytest.raises(InvalidSpec, match=re.escape(message)):
        backend.check({"jobName": "etl"} | fields)


@pytest.mark.parametrize("tag", [None, "Daily_salg-på.2026~1"])
def test_a_tag_may_hold_what_all_of_the_vendors_clients_send(backend, tag):
    assert backend.warnings({"jobName": "etl", "clientTag": tag}) == []


def test_any_other_tag_gets_a_warning_and_its_job_still_runs(rig, beast):
    rig.connect("spark", beast)
    rig.start()
    for odd in "/: \n":
        [warning] = rig.client.preview("spark", beast_job("etl", client_tag=f"daily{odd}")).warnings
        assert warning.startswith(f"clientTag holds {odd!r}")
    job = rig.client.submit("spark", beast_job("etl", client_tag="daily/sales")).wait(30)
    assert (job.state, beast.runs[job.remote_id].mark) == ("succeeded", "daily/sales")


def test_the_body_is_the_spec_with_unknown_fields_kept(beast, backend):
    socket = {"alias": "out", "dataPath": "s3://a|b", "dataFormat": "csv", "partitions": 3}
    spec = {"jobName": "a/b ?#%é", "inputs": ["in|s3://in|delta"], "outputs": [socket], "novel": {"x": [1]}}
    before = json.dumps(spec)
    submission = Submission("job", 1, spec)
    run = beast.runs[backend.submit(submission).id]
    assert run.name == "a/b ?#%é"
    assert run.body == {
        "inputs": [{"alias": "in", "dataPath": "s3://in", "dataFormat": "delta"}],
        "outputs": [socket],
        "extraArgs": {},
        "clientTag": submission.mark,
        "expectedParallelism": None,
        "novel": {"x": [1]},
    }
    assert json.dumps(spec) == before


def test_the_helper_builds_plain_json_that_a_producer_can_check(beast, backend):
    spec = beast_job(
        "etl", inputs=[Socket("a", "b", "c")], extra_args={"x": Argument(env="UNSET", quote=True)}
    )
    backend.check(spec)
    assert spec["inputs"] == [{"alias": "a", "dataPath": "b", "dataFormat": "c"}]
    assert spec["extraArgs"] == {"x": {"env": "UNSET", "quote": True}}
    assert not beast.calls


def test_the_helper_refuses_what_is_not_json(tmp_path):
    with pytest.raises(InvalidSpec, match="Pass the value as text"):
        beast_job("etl", extra_args={"folder": tmp_path})


def test_arguments_are_resolved_at_submit(beast, backend, monkeypatch):
    key = Fernet.generate_key()
    monkeypatch.setenv("RUNTIME_ENCRYPTION_KEY", key.decode())
    monkeypatch.setenv("PASSWORD", " pässword ")
    monkeypatch.setenv("EMPTY", "")
    arguments = {"zero": {"value": 0}, "empty": {"env": "EMPTY"}}
    arguments["sealed"] = {"env": "PASSWORD", "encrypt": True, "quote": True}
    run = backend.submit(Submission("job", 1, {"jobName": "etl", "extraArgs": arguments}))
    sent = beast.runs[run.id].body["extraArgs"]
    assert Fernet(key).decrypt(re.fullmatch("'(.+)'", sent.pop("sealed"))[1]).decode() == " pässword "
    assert sent == {"zero": "0", "empty": ""}


def test_a_value_cannot_end_the_quotes_around_it(beast, backend):
    spec = beast_job("etl", extra_args={"x": Argument(value="a' --drop 'b", quote=True)})
    with pytest.raises(Refused, match="single quote"):
        backend.submit(Submission("job", 1, spec))
    assert not beast.calls


@pytest.mark.parametrize(
    ("argument", "key", "message"),
    [
        (Argument(env="NO_SUCH_VARIABLE"), None, "variable NO_SUCH_VARIABLE"),
        (Argument(value="a", encrypt=True), None, "variable RUNTIME_ENCRYPTION_KEY"),
        (Argument(value="a", encrypt=True), "short", "RUNTIME_ENCRYPTION_KEY must be a Fernet key"),
    ],
)
def test_a_missing_variable_or_key_is_named(beast, backend, monkeypatch, argument, key, message):
    monkeypatch.delenv("RUNTIME_ENCRYPTION_KEY", raising=False)
    if key:
        monkeypatch.setenv("RUNTIME_ENCRYPTION_KEY", key)
    with pytest.raises(Refused, match=f"extraArgs.x.*{message}"):
        backend.submit(Submission("job", 1, beast_job("etl", extra_args={"x": argument})))
    assert not beast.calls


def test_a_refusal_that_echoes_the_body_shows_no_variable(beast, backend, monkeypatch):
    monkeypatch.setenv("PASSWORD", 'open"sésame')
    beast.authenticate = lambda request: Response(400, request.body)
    with pytest.raises(Refused, match=re.escape('{"x": "[hidden]"}')):
        backend.submit(Submission("job", 1, beast_job("etl", extra_args={"x": Argument(env="PASSWORD")})))


def test_a_worker_that_did_not_submit_also_hides_variables(beast, backend, monkeypatch):
    monkeypatch.setenv("PASSWORD", "never-resolved-here")
    submission = Submission("job", 1, beast_job("etl", extra_args={"x": Argument(env="PASSWORD")}))
    body = {"extraArgs": {"x": "never-resolved-here"}, "pods": [{"command": "run never-resolved-here"}]}
    beast.add_run("r1", "etl", submission.mark, body).log[:] = ["x=never-resolved-here"]
    [run] = backend.find(submission).runs
    outputs = json.loads(fit_outputs(backend.outputs(run, backend.poll(run))))
    assert "never-resolved-here" not in str(outputs)
    assert "secret" in outputs["pods"][0]["command"]["outputs_unavailable"]
    assert "extraArgs" not in outputs
    assert backend.logs(run).lines == ["x=[hidden]"]
    assert "never-resolved-here" not in repr(run)


def test_the_worker_logs_a_specs_warning(rig, beast, caplog):
    rig.connect("spark", beast)
    job = rig.client.submit("spark", beast_job("etl", client_tag="a b"))
    rig.start()
    assert job.wait(30).state == "succeeded"
    assert caplog.text.count(f"job {job.id}: clientTag holds ' '") == 1


def test_a_dry_run_warns_on_standard_error_and_names_the_slice(beast, tmp_path):
    (tmp_path / "c.toml").write_text(toml_table("connections.etl", beast.settings()))
    (tmp_path / "spec.json").write_text('{"jobName": "etl"}')
    (tmp_path / "slices.json").write_text('[{"wait": 1}, {"spec": {"jobName": "etl", "clientTag": "a b"}}]')
    command = "-m jobworker submit etl spec.json --slices slices.json --dry-run --config c.toml"
    done = subprocess.run(
        [sys.executable, *command.split()], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    [warning] = json.loads(done.stdout)["warnings"]
    assert warning.startswith("slice 1: clientTag holds")
    assert f"warning: {warning}" in done.stderr
