"""The loopback service that every system calls, in a process of its own."""

import json
import sys
from typing import Any

import msgspec
import requests
import trustme

from benchmarks.processes import HOST, System, listens
from jobworker.simulators.ports import free_port


class Counts(msgspec.Struct):
    """Totals since the service started."""

    calls: int = 0
    creates: int = 0
    polls: int = 0
    """Each run that a reply described, other people's aside."""
    runs_polled: int = 0
    events: int = 0
    last_create: float = 0
    """By `time.monotonic`, which processes share."""
    handovers: list[float] = []
    """For each create call that came next after a poll that saw an ending, the seconds between the two."""


class Timing(msgspec.Struct):
    gaps: list[float]
    """The seconds between two polls of a run, for each poll since this was last asked."""
    waits: list[float]
    """The seconds since each run's last poll."""
    calls: int
    """The total, at the same instant."""


class Behaviour(msgspec.Struct):
    delay: float = 0
    """Of each reply."""
    polls_to_end: int | None = None
    """The poll at which a run has succeeded. By default, none ever ends."""
    log_bytes: int = 0
    """If given, a Beast run fails where it would succeed, and has a log of this size."""
    output_bytes: int = 0
    """Of short strings, in what Beast says of a run that has ended."""
    strangers: int = 0
    """Other people's active Databricks runs, for each of ours."""


class Service(System):
    """With `tls`, it has a certificate from an authority of its own, whose file is `ca_file`."""

    def __init__(self, *, tls: bool = False, **behaviour: Any) -> None:
        self._tls, self._behaviour = tls, behaviour
        self.ca_file: str | None = None

    def set_up(self) -> None:
        port = free_port()
        self.url = f"{'https' if self._tls else 'http'}://{HOST}:{port}"
        self._session = self.cleanup.enter_context(requests.Session())
        command = [sys.executable, "-m", __name__, str(port), json.dumps(self._behaviour)]
        if self._tls:
            authority, certificate = trustme.CA(), str(self.folder / "server.pem")
            self.ca_file = str(self.folder / "ca.pem")
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(certificate)
            command.append(certificate)
        self.start("service", command)
        self.until("the service", lambda: listens(port))

    def counts(self) -> Counts:
        return msgspec.json.decode(self._ask("counts"), type=Counts)

    def timing(self) -> Timing:
        return msgspec.json.decode(self._ask("timing"), type=Timing)

    def _ask(self, what: str) -> bytes:
        return self._session.get(f"{self.url}/bench/{what}", timeout=60, verify=self.ca_file or True).content
