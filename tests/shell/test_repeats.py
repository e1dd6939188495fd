from unittest.mock import patch

from jobworker.backends.shell import ShellBackend
from jobworker.errors import Unavailable
from jobworker.job import mark_of
from tests.shell.test_jobs import runs_in
from tests.support.waiting import eventually


def test_a_run_whose_create_call_was_repeated_outlasts_retention_while_the_first_may_arrive(rig, tmp_path):
    rig.config["retention"], rig.config["connections"]["here"]["settle_time"] = 0.01, "1h"
    rig.start()
    with patch.object(ShellBackend, "submit", side_effect=Unavailable("no answer")) as submit:
        repeated = rig.client.submit("here", {"command": ["true"]})
        eventually(lambda: submit.called)
    eventually(lambda: not rig.client.list())
    rig.client.submit("here", {"command": ["touch", "ran"], "cwd": str(tmp_path)})
    eventually(lambda: (tmp_path / "ran").exists() and runs_in(tmp_path) == [mark_of(repeated.id, 1)])
