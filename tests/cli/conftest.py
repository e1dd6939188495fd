import os
import subprocess
from contextlib import suppress

import psutil
import pytest

from jobworker.processes import JOBWORKER


class Shell:
    """Runs the real command in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = dict(os.environ)
        self.started = []

    def run(self, *arguments, stdin="", status=0):
        process = self.start(*arguments, stdin=subprocess.PIPE)
        out, err = process.communicate(stdin, timeout=100)
        assert process.returncode == status, out + err
        assert "Traceback (most recent call last):\n  File" not in err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def start(self, *arguments, **options):
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*JOBWORKER, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            text=True,
            process_group=0,
            **defaults | options,
        )
        self.started.append(process)
        return process

    def survivors(self):
        """The live processes in the groups that these commands led."""
        groups, found = {process.pid for process in self.started}, []
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.Error):
                if os.getpgid(process.pid) in groups and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def close(self):
        for process in self.survivors():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self.started:
            with process:  # closes its pipes
                pass


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    shell.close()
