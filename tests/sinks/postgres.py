"""A real PostgreSQL on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from jobworker.simulators.ports import free_port
from tests.support.waiting import eventually

PASSWORD = "made-up/pass word"


def programs():
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __enter__(self):
        # It refuses to run as root, and another user cannot enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._as = {"user": "nobody", "cwd": self._folder} if os.geteuid() == 0 else {}
        (self._folder / "password").write_text(PASSWORD)
        if self._as:
            shutil.chown(self._folder, "nobody")
        options = ["-U", "keeper", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        places = ["-D", self._folder / "data", "--pwfile", self._folder / "password"]
        subprocess.run(
            [programs() / "initdb", *options, *places], check=True, capture_output=True, **self._as
        )
        self.port = free_port()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        log = self._folder / "log"
        settings = ["-D", self._folder / "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        with log.open("w") as output:
            self._server = subprocess.Popen([programs() / "postgres", *settings], stderr=output, **self._as)
        eventually(lambda: "ready to accept" in log.read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, log.read_text()

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def new_database(self):
        name = "test_" + secrets.token_hex(4)
        login = {"host": "127.0.0.1", "port": self.port, "user": "keeper", "password": PASSWORD}
        with psycopg.connect(dbname="postgres", autocommit=True, **login) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://keeper:made-up%2Fpass%20word@127.0.0.1:{self.port}/{name}"
