"""A private Redis on loopback: the real server, or fakeredis where there is none."""

import select
import shutil
import socket
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Self

from fakeredis import FakeServer, TcpFakeServer
from fakeredis._clients._tcp_server import TCPFakeRequestHandler
from redis import RedisError

from jobworker.errors import StoreUnavailable
from jobworker.processes import Children

_HOST = "127.0.0.1"
_START_TIMEOUT = 30


class PrivateRedis(ABC):
    """Use as a context manager, or `start` and `stop` it."""

    description: str

    def __init__(self) -> None:
        with socket.create_server((_HOST, 0)) as probe:
            self.port: int = probe.getsockname()[1]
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
    """The `redis-server` on PATH, with AOF and `noeviction`. `arguments` are added to its command line."""

    description = "a private redis-server"

    def __init__(self, *arguments: str) -> None:
        super().__init__()
        self._arguments = arguments
        self._folder = Path(tempfile.mkdtemp(prefix="jobworker-redis-"))
        self._children = Children(grace=0)

    def start(self) -> Self:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        log = self._folder / "redis.log"
        log.write_bytes(b"")
        command = [
            "redis-server",
            *("--bind", _HOST, "--port", str(self.port), "--dir", str(self._folder)),
            *("--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction"),
            *self._arguments,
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

    def _await_ready(self, log: Path) -> None:
        # Its own log, not a PING: another server that took the port would answer that too.
        deadline = time.monotonic() + _START_TIMEOUT
        while b"Ready to accept connections" not in log.read_bytes():
            if self._children.exited() or time.monotonic() > deadline:
                raise StoreUnavailable(f"redis-server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.01)


class FakeRedisServer(PrivateRedis):
    """fakeredis over TCP, in threads of this process. For demos: it is slow, and lacks INFO and CONFIG."""

    description = "fakeredis over TCP"

    def __init__(self) -> None:
        super().__init__()
        self._data = FakeServer()
        self._server: _FakeServer | None = None

    def start(self) -> Self:
        self._server = _FakeServer(self.port, self._data)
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


class _FakeServer(TcpFakeServer):
    request_queue_size = 1024

    def __init__(self, port: int, data: FakeServer) -> None:
        super().__init__((_HOST, port))
        self.RequestHandlerClass = _FakeConnection
        self.fake_server = data
        self.daemon_threads = True  # else a client in a blocking read holds up the exit


class _FakeConnection(TCPFakeRequestHandler):
    disable_nagle_algorithm = True  # else each pipeline takes 44 ms

    def handle(self) -> None:
        # fakeredis' own loop writes to a non-blocking socket, and so drops a reply that outgrows its buffer.
        self.connection.setblocking(True)
        with suppress(ConnectionError):
            while not self.server._shutdown_event.is_set():
                if self.current_client.can_read():
                    self.writer.dump(self._reply())
                elif select.select([self.connection], [], [], 0.01)[0]:
                    if not (data := self.connection.recv(1 << 16)):
                        return
                    self.current_client.get_socket().sendall(data)

    def _reply(self) -> object:
        try:
            return self.current_client.read_response()
        except RedisError as error:
            return error
