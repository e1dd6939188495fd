"""With no config, a run has the virtualenv of whoever submitted it, whichever terminal's worker serves it."""

import json
import os
import sys

import pytest

from tests.support.waiting import eventually

SHOW = 'which-terminal; echo "${TZ-unset} ${PYTHONPATH-unset}"'


def terminal(folder, name):
    """The PATH of a terminal that has a program of its own."""
    program = folder.folder / name / "which-terminal"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho {name}\n")
    program.chmod(0o755)
    return f"{program.parent}:{os.environ['PATH']}"


@pytest.mark.slow
def test_a_run_gets_its_callers_python_and_variables_and_a_rerun_the_new_callers(folder, monkeypatch):
    folder.install()
    folder.environment |= {"PATH": terminal(folder, "worker"), "PYTHONPATH": "/workers/own", "TZ": "UTC"}
    folder.start("worker")
    del folder.environment["PYTHONPATH"]

    python = folder.folder / "python"
    python.write_text('#!/bin/sh\necho \'{"python": "mine"}\' > "$JOBWORKER_OUTPUTS"\n')
    python.chmod(0o755)
    with folder.client() as client:
        eventually(lambda: client.stats().workers)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(python))
            function = client.submit("local", {"python": "os:getcwd"})
        assert function.result(timeout=60) == {"python": "mine"}

    script = f"{SHOW}; [ $(which-terminal) = right ]"
    steps = {"only": {"connection": "local", "spec": {"script": script}}}
    (folder.folder / "flow.json").write_text(json.dumps({"name": "flow", "steps": steps}))
    for name, status in (("wrong", 1), ("right", 0)):
        folder.environment |= {"PATH": terminal(folder, name), "TZ": "Asia/Tokyo"}
        done = folder.run_apart("run", "--key", "command", "--", "sh", "-c", script, status=status)
        assert done.stdout == f"{name}\nAsia/Tokyo unset\n"
        folder.run_apart("run", "--key", "flow", "flow.json", status=status)
    with folder.client() as client:
        [flow] = client.list_workflows(key="flow")
        assert list(flow.jobs["only"].logs(attempt=1)) == ["wrong", "Asia/Tokyo unset"]


def test_a_script_given_as_a_workflow_is_told_its_command(folder):
    (folder.folder / "my load.py").write_text("print(1)")
    assert "jobworker run -- python3 'my load.py'" in folder.run("run", "my load.py", status=2).stderr


def test_a_key_that_cannot_take_another_command_is_not_told_to_rerun(folder):
    folder.install()
    with folder.client() as client:
        client.submit("local", {"command": ["true"]}, key="k")
        said = folder.run("run", "--key", "k", "--", "false", status=2).stderr
    assert "Use a new key, since only a job that ended badly" in said
