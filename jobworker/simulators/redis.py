"""A private Redis on loopback: the real server, or else fakeredis."""

import shutil
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from fakeredis import FakeServer
from redis import Redis

from jobworker.celery.compat.fake_server import FakeTcpServer
from jobworker.errors import StoreUnavailable
from jobworker.processes import Children
from jobworker.simulators.ports import free_port

_HOST = "127.0.0.1"
_START_TIMEOUT = 30


class PrivateRedis(ABC):
    """Use as a context manager, or `start` and `stop` it."""

    description: str

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"redis://{_HOST}:{self.port}/0"

    @abstractmethod
    def start(self) -> Self:
        """Return once it answers. After `kill`, it comes back on the same port with the same data."""

    @abstractmethod
    def kill(self) -> None:
        """Crash: drop every connection, and keep the data."""

    @abstractmethod
    def stop(self) -> None:
        """End it, and discard the data."""

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


class RedisServer(PrivateRedis):
    """The `redis-server` on PATH, with AOF and `noeviction`.

    `arguments` are added to its command line, with its port for `{port}`.
    """

    description = "a private redis-server"
    _READY = b"ready to accept connections"

    def __init__(self, *arguments: str) -> None:
        super().__init__()
        self._arguments = arguments
        self._folder = Path(tempfile.mkdtemp(prefix="jobworker-redis-"))
        self._children = Children(grace=0)

    def start(self, *this_time: str) -> Self:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        log = self._folder / "redis.log"
        log.write_bytes(b"")
        command = [
            "redis-server",
            *self._role(),
            *("--bind", _HOST, "--port", str(self.port), "--dir", str(self._folder)),
            *(argument.replace("{port}", str(self.port)) for argument in self._arguments),
            *this_time,
        ]
        try:
            self._children.start("redis", command, log=log)
            self._await_ready(log)
        except BaseException:
            self.stop()
            raise
        return self

    def kill(self) -> None:
        self._children.kill("redis")

    def stop(self) -> None:
        self._children.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def client(self) -> Any:
        """A new client with every right, for a server that asks for no password or TLS."""
        return Redis(_HOST, self.port, protocol=2)

    def snapshot(self) -> bytes:
        """A backup of the data as it is now."""
        with self.client() as client:
            client.save()
        return (self._folder / "dump.rdb").read_bytes()

    def restore(self, snapshot: bytes) -> None:
        """Go down, unless it is already, and come back with the snapshot's data and nothing newer."""
        self._children.stop()
        shutil.rmtree(self._folder / "appendonlydir", ignore_errors=True)
        # With AOF on, Redis ignores dump.rdb. But an append-only file may begin with a snapshot.
        (self._folder / "appendonly.aof").write_bytes(snapshot)
        self.start()

    def _role(self) -> list[str]:
        return ["--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction"]

    def _await_ready(self, log: Path) -> None:
        # Its own log, not a PING: another server that took the port would answer that too.
        deadline = time.monotonic() + _START_TIMEOUT
        while self._READY not in log.read_bytes().lower():
            if self._children.exited() or time.monotonic() > deadline:
                raise StoreUnavailable(f"redis-server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.01)


class FakeRedisServer(PrivateRedis):
    """fakeredis over TCP, in threads of this process. For demos: it is slow, and lacks INFO and CONFIG."""

    description = "fakeredis over TCP"

    def __init__(self) -> None:
        super().__init__()
        self._data = FakeServer()
        self._server: FakeTcpServer | None = None

    def start(self) -> Self:
        self._server = FakeTcpServer((_HOST, self.port), self._data)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def kill(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def stop(self) -> None:
        self.kill()
        self._data = FakeServer()


def private_redis() -> PrivateRedis:
    """The real server if PATH has one, else the fake."""
    return RedisServer() if shutil.which("redis-server") else FakeRedisServer()
