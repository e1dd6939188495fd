"""A real server in a network of its own, which has only a loopback.

It also gets its own process ids, so all its processes end with the first, which ends with the tests'.
"""

import ctypes
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from jobworker.simulators.server import Response, Simulator
from tests.support.namespaces import APART, PATH
from tests.support.waiting import eventually

TOOLS = Path(__file__).parents[2] / ".tools"


class RealServer(Simulator):
    """A relay on the tests' own loopback, so it counts calls and loses replies as any simulator does."""

    port: int
    start_path: str

    def __init__(self, tool, script, files, variables):
        super().__init__()
        programs = TOOLS / tool / "bin"
        assert programs.exists(), f"needs {programs}, which `make test-{tool}` installs"
        self.folder = Path(tempfile.mkdtemp(prefix=tool))  # pytest's own are too long for a socket's name.
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        first = f"hostname localhost && ip link set lo up && touch apart || exit\n({script}) >log 2>&1 &\ncat"
        self._namespaces = subprocess.Popen(
            [*APART, "sh", "-c", first],
            cwd=self.folder,
            env={"PATH": f"{programs}:{PATH}", "HOME": str(self.folder), **variables},
            stdin=subprocess.PIPE,
        )
        eventually((self.folder / "apart").exists)
        self._inside = ThreadPoolExecutor(1, initializer=self._enter_network)
        self.create = self.relay
        self.route("POST", self.start_path, "create", lambda request: self.create(request))
        for method in ("GET", "POST", "PATCH", "DELETE"):
            self.route(method, ".*", "other", self.relay)

    def _enter_network(self):
        """Only this thread enters. A socket stays in the network that it was made in."""
        with Path(f"/proc/{self._namespaces.pid}/ns/net").open() as network:
            if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), 0):
                raise OSError(os.strerror(ctypes.get_errno()))

    def stop(self):
        super().stop()
        self._inside.shutdown()
        self._namespaces.stdin.close()
        self._namespaces.wait(60)
        print((self.folder / "log").read_text()[-5000:])  # shown if a test failed
        shutil.rmtree(self.folder, ignore_errors=True)

    def relay(self, request):
        return self.send(request.method, request.target, request.body, dict(request.headers))

    def send(self, method, target, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.sock = self._inside.submit(
                socket.create_connection, ("127.0.0.1", self.port), 120
            ).result()
            connection.request(method, target, body, headers or {})
            reply = connection.getresponse()
            kept = {
                name: reply.headers[name]
                for name in ("Content-Type", "Content-Encoding")
                if name in reply.headers
            }
            return Response(reply.status, reply.read(), kept)

    def ask(self, method, target, body=None, headers=None):
        """The server's own word, past the relay. `None` while it is not up, or if it refuses."""
        with suppress(ConnectionError):
            headers = {"Content-Type": "application/json", **(headers or {})}
            reply = self.send(method, target, body and json.dumps(body), headers)
            return json.loads(reply.body) if reply.status < 300 else None
        return None
