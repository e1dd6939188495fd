"""The processes of one system under test: starting them, metering them and ending them."""

import os
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil
from redis import Redis

from jobworker.simulators.redis import RedisServer

HOST = "127.0.0.1"
ROOT = Path(__file__).parent.parent


class Failed(Exception):
    """A measure could not be taken."""


class Skipped(Exception):
    """A measure needs something that this machine lacks."""


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class System:
    """A context manager. Subclasses start their processes in `set_up`."""

    def __enter__(self) -> Self:
        self.cleanup = ExitStack()
        self._roles: dict[str, list[psutil.Process]] = defaultdict(list)
        try:
            self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
            self.set_up()
        except BaseException:
            self.cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def set_up(self) -> None:
        raise NotImplementedError

    def start(
        self,
        role: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> None:
        with (self.folder / f"{role}.log").open("ab") as log:
            process = psutil.Popen(
                command,
                env={**os.environ, "PYTHONPATH": str(ROOT), **(environment or {})},
                cwd=self.folder,
                user=user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._roles[role].append(process)
        self.cleanup.callback(_kill, process)

    def start_redis(self) -> tuple[str, Redis]:
        """With AOF, as the manual asks."""
        server = self.cleanup.enter_context(RedisServer())
        redis = self.cleanup.enter_context(Redis.from_url(server.url, socket_timeout=60))
        self._roles["store"].append(psutil.Process(redis.info("server")["process_id"]))
        return server.url, redis

    def cpu(self) -> dict[str, float]:
        """The seconds used so far by each role, its children included, dead or alive."""
        # Finding children is slow, so that comes first, and the readings fall close together.
        families = {role: self._family(role) for role in self._roles}
        return {role: sum(map(_cpu_seconds, family)) for role, family in families.items()}

    def pids(self, role: str) -> list[int]:
        return [process.pid for process in self._roles[role]]

    def memory(self, role: str) -> int:
        return sum(process.memory_info().rss for process in self._family(role))

    def peak_memory(self, role: str) -> int:
        """Linux keeps this, and psutil does not read it."""
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in self._family(role)]
        return sum(1024 * int(status.partition("VmHWM:")[2].split()[0]) for status in statuses)

    def threads(self, role: str) -> int:
        return sum(process.num_threads() for process in self._family(role))

    @contextmanager
    def frozen(self, role: str) -> Iterator[None]:
        """Lets work pile up, without losing the warm-up."""
        family = self._family(role)
        for process in family:
            process.suspend()
        try:
            yield
        finally:
            for process in family:
                process.resume()

    def until(self, what: str, condition: Callable[[], object], *, glance: float = 0.05) -> None:
        deadline = time.monotonic() + 180
        while not condition():
            dead = [role for role, roots in self._roles.items() if not all(map(_alive, roots))]
            if dead or time.monotonic() > deadline:
                cause = f"the {dead[0]} exited while" if dead else "gave up"
                raise self.failure(f"{cause} waiting for {what}")
            time.sleep(glance)

    def failure(self, cause: str) -> Failed:
        logs = (f"--- {log.stem}\n{log.read_text()[-2000:]}" for log in self.folder.glob("*.log"))
        return Failed("\n".join([cause, *logs]))

    def _family(self, role: str) -> list[psutil.Process]:
        return [member for root in self._roles[role] for member in (root, *root.children(recursive=True))]


def _alive(process: psutil.Process) -> bool:
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def _cpu_seconds(process: psutil.Process) -> float:
    try:
        times = process.cpu_times()
    except psutil.NoSuchProcess:
        return 0  # its parent's children_user has it now
    return float(times.user + times.system + times.children_user + times.children_system)


def _kill(root: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # or it could replace a child
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    root.wait()
