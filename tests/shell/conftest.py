import os
import shutil
import sys
import uuid
from contextlib import suppress

import psutil
import pytest

from jobworker.backends.base import Submission
from jobworker.backends.shell import ShellBackend
from jobworker.store.connect import connect
from tests.shell.sshd import SSHD, Sshd
from tests.support.rig import Rig
from tests.support.waiting import eventually

# What macOS has of the programs that are used. It lacks setsid, and a pkill that knows sessions.
ON_MACOS = "cat env head ln mkdir mkfifo mv perl python3 rm sleep tail true uname"


def waits_for(file):
    return f"until [ -e {file} ]; do sleep 0.05; done"


def processes_of(job_id):
    """The command's own, which carry the job's id."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("JOBWORKER_JOB_ID") == job_id:
                found.append(process)
    return found


class Host:
    """Drives a backend as the engine does."""

    backend_class = ShellBackend

    def __init__(self, folder, **settings):
        self.folder, self.settings = folder, {"kind": "shell", **settings}
        self.gated_calls = 0
        self._backends, self._runs = [], []
        self.backend = self.another_worker()

    def another_worker(self, **changes):
        settings = self.backend_class.Settings.model_validate(
            self.settings | changes, context={"folder": self.folder}
        )
        self._backends.append(self.backend_class(settings, self._count))
        return self._backends[-1]

    def prepare(self, **spec):
        self.backend.check(spec)
        return Submission(uuid.uuid4().hex[:20], 1, spec, memo=self.backend.memo())

    def launch(self, **spec):
        self.last = self.prepare(**spec)
        self._runs.append(self.backend.submit(self.last))
        return self._runs[-1]

    def ending(self, run):
        return eventually(lambda: (status := self.backend.poll(run)).state.ended and status)

    def log(self, run, cursor=None):
        lines = []
        while (page := self.backend.logs(run, cursor)).lines:
            lines, cursor = lines + page.lines, page.cursor
        return lines

    def output_of(self, **spec):
        run = self.launch(**spec)
        assert self.ending(run).state == "succeeded", self.log(run)
        return self.log(run)

    def close(self):
        for backend in self._backends:
            backend.close()

    def _count(self):
        self.gated_calls += 1


@pytest.fixture(autouse=True)
def no_run_outlives_its_test(tmp_path):
    yield
    for control in tmp_path.rglob("control"):
        with suppress(OSError), os.fdopen(os.open(control, os.O_WRONLY | os.O_NONBLOCK), "w") as fifo:
            fifo.write("stop\n")


@pytest.fixture
def start_sshd(tmp_path):
    if not SSHD:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs OpenSSH's sshd")
    servers = []

    def start(**settings):
        servers.append(Sshd(tmp_path / f"sshd-{len(servers)}", **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def make_host(tmp_path):
    hosts = []

    def make(folder=tmp_path, **settings):
        hosts.append(Host(folder, **settings))
        return hosts[-1]

    yield make
    for host in hosts:
        host.close()


@pytest.fixture
def here(make_host):
    return make_host()


@pytest.fixture(params=["here", "ssh", "like macOS"])
def host(request, make_host, tmp_path):
    """Its folder is where runs start by default. Its name needs quoting."""
    if request.param == "ssh":
        server = request.getfixturevalue("start_sshd")()
        return make_host(server.home, via=server.via())
    folder = tmp_path / "it's $HOME"
    folder.mkdir()
    if request.param == "here":
        return make_host(folder)
    (programs := tmp_path / "bin").mkdir()
    (programs / "sh").symlink_to(shutil.which("bash"))
    for name in ON_MACOS.split():
        (programs / name).symlink_to(sys.executable if name == "python3" else shutil.which(name))
    return make_host(folder, via=["env", f"PATH={programs}", f"HOME={folder}"])


@pytest.fixture
def rig(shared_redis, tmp_path, monkeypatch):
    """With the connection `here`."""
    monkeypatch.chdir(tmp_path)
    rig = Rig(connect(shared_redis.url), namespace=f"test-{uuid.uuid4().hex[:8]}")
    rig.config["redis_url"] = shared_redis.url
    rig.config["connections"]["here"] = {"kind": "shell", "grace": 0.3}
    yield rig
    rig.close()
