"""What needs no cluster: the checks of a spec and of a connection."""

import pytest

from jobworker import ConfigError, InvalidSpec
from jobworker.backends.base import Submission
from jobworker.backends.slurm import SlurmBackend, SlurmSettings
from jobworker.config import load_config
from jobworker.testing import Kit, failure, success

check = SlurmBackend(SlurmSettings(kind="slurm")).check


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--array=1-3", "--array.*for_each"),
        ("-a 1-3", "--array"),
        ("--arr 1-3", "--array"),
        ("-vsa1-3", "--array"),
        ("--mem=1G -o out.txt", "--output.*jobworker logs"),
        ("--error=err.txt", "--error"),
        ("--requeue", "--requeue.*retries"),
        ("-H", "--hold"),
        ("--wait", "--wait"),
        ("--test-only", "--test-only"),
        ("--cluster=other", "--clusters"),
        ("-D /tmp", "--chdir.*cwd"),
        ("--wrap=true", "--wrap"),
        ("hetjob", "hetjob"),
    ],
)
def test_an_option_that_would_break_a_promise_is_refused_by_name_wherever_it_stands(options, name):
    with pytest.raises(InvalidSpec, match=name):
        check({"command": ["true"], "sbatch": options.split()})
    with pytest.raises(InvalidSpec, match=name):
        check({"script": f"\n#!/bin/sh\r\n\r\n  # Why.\r\n#SBATCH {options}\r\ntrue"})
    with pytest.raises(ConfigError, match=name):
        load_config({"connections": {"hpc": {"kind": "slurm", "sbatch": options.split()}}})


def test_what_only_looks_like_such_an_option_is_taken():
    options = ["--wait-all-nodes=1", "--cluster-constraint=a", "-pa", "-Jhold", "--no-requeue", "--time", 5]
    options += ["--export=NONE", "--mem=1G"]
    script = "##SBATCH --array=1\n #SBATCH --array=1\n#SBATCH -n1 # not -a\ntrue\n#SBATCH --array=1"
    check({"script": f"#SBATCH --export=ALL,DAY=1\n{script}", "sbatch": options})


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"script": "#SBATCH --comment='open\ntrue"}, "cannot read the script's line"),
        ({"script": "true", "sbatch": ["--comment=a\necho b"]}, "line break"),
        ({"script": "true", "sbatch": ["--comment", "", "--mem=1G"]}, "is empty"),
        ({"script": "true", "sbatch": "--mem=1G"}, "sbatch"),
        ({"sbatch": ["--mem=1G"]}, "exactly one of"),
    ],
)
def test_a_wrong_spec_is_refused(spec, problem):
    with pytest.raises(InvalidSpec, match=problem):
        check(spec)


@pytest.mark.parametrize("option", [["--export=ALL,DAY=%s"], ["--export", "DAY=%s"], ["--export=%s"]])
def test_a_value_cannot_set_variables_through_an_option(option):
    spec = {"command": ["true"], "sbatch": [word.replace("%s", "${params.day}") for word in option]}
    workflow = {"name": "w", "params": {"day": "1"}, "steps": {"a": {"connection": "hpc", "spec": spec}}}
    with Kit({"connections": {"hpc": {"kind": "slurm"}}}) as kit, pytest.raises(InvalidSpec, match="in env"):
        kit.client.submit_workflow(workflow, params={"day": "1,BASH_ENV=$(id)"})


@pytest.mark.parametrize("connections", [{"hpc": {"kind": "slurm"}}, {}])
def test_the_kit_knows_slurms_codes(connections):
    with Kit({"connections": connections} if connections else None) as kit:
        kit.script("hpc", failure("gone", code="NODE_FAIL"), success())
        job = kit.client.submit("hpc", {"command": ["true"]}, retries=1, retry_on="infrastructure")
        assert (job.wait().state, job.attempt) == ("succeeded", 2)


def test_the_kit_checks_specs_as_slurm_does():
    with Kit({"connections": {"hpc": {"kind": "slurm"}}}) as kit, pytest.raises(InvalidSpec, match="--array"):
        kit.client.submit("hpc", {"command": ["true"], "sbatch": ["--array=1-3"]})


def test_a_dry_run_shows_every_option_that_sbatch_would_get_in_its_order():
    backend = SlurmBackend(SlurmSettings(kind="slurm", sbatch=["--account=lab"]))
    spec = {"script": "#SBATCH -c 2\ntrue\n#SBATCH --mem=1G", "sbatch": ["--gpus=2"]}
    shown = backend.preview(Submission("0" * 20, 1, spec)).body
    assert shown == spec | {"sbatch": ["--account=lab", "-c", "2", "--gpus=2"]}
