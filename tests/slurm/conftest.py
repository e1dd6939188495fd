import os
import uuid

import pytest

from jobworker.backends.slurm import SlurmBackend
from jobworker.store.connect import connect
from tests.shell.conftest import Host, start_sshd  # noqa: F401  a fixture
from tests.slurm.cluster import Cluster, what_is_lacking
from tests.support.rig import Rig
from tests.support.waiting import eventually


class Login(Host):
    """A user of the cluster."""

    backend_class = SlurmBackend

    def __init__(self, cluster, home=None, **settings):
        self.cluster, home = cluster, home or cluster.new_home()
        super().__init__(home, **{"kind": "slurm", "via": cluster.via(home), **settings})

    def launch(self, **spec):
        run = super().launch(**spec)
        assert self.backend.poll(run).needs_start
        self.backend.start(run)
        return run

    def running(self, script="", **spec):
        """A run that has said "ready", and would go on for long."""
        run = self.launch(script=f"{script}\necho ready; while :; do sleep 1 & wait; done", **spec)
        eventually(lambda: "ready" in self.log(run), pause=0.1)
        return run

    def until(self, run, reached, timeout=60):
        return eventually(lambda: reached(status := self.backend.poll(run)) and status, timeout, pause=0.1)

    def ending(self, run):
        return self.until(run, lambda status: status.state.ended)

    def directory_of(self, run):
        return self.folder / ".jobworker/runs" / run.handle["mark"]


@pytest.fixture(scope="session")
def needs_slurm():
    if lacking := what_is_lacking():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"a real Slurm needs {lacking}")


@pytest.fixture(scope="session")
def cluster(needs_slurm):
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def own_cluster(needs_slurm):
    """For a test that does harm to it."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def login(cluster):
    login = Login(cluster)
    yield login
    cluster.as_admin("scancel", "--partition=usual")


@pytest.fixture
def rig(shared_redis, login):
    """With the connection `hpc`."""
    rig = Rig(connect(shared_redis.url), namespace=f"test-{uuid.uuid4().hex[:8]}")
    rig.config["redis_url"] = shared_redis.url
    rig.config["connections"]["hpc"] = login.settings | {"poll_interval": 0.2}
    yield rig
    rig.close()
