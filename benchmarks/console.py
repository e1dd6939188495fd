"""`jobworker web` beside a fleet, and calls to it."""

from contextlib import closing
from http.client import HTTPConnection

import msgspec

from benchmarks.processes import HOST, Failed, System, listens
from jobworker.processes import JOBWORKER
from jobworker.simulators.ports import free_port

_TOKEN = "made-up-token"
# The console takes a form only from its own pages.
_HEADERS = {"Authorization": f"Bearer {_TOKEN}", "Sec-Fetch-Site": "same-origin"}


class Console:
    def __init__(self, system: System) -> None:
        self._system, self._port = system, free_port()
        system.start("web", [*JOBWORKER, "web", "--port", str(self._port)], {"JOBWORKER_ADMIN_TOKEN": _TOKEN})
        system.until("the console", lambda: listens(self._port))

    def connect(self) -> "closing[HTTPConnection]":
        """The server closes a connection after 5 s without a request."""
        return closing(HTTPConnection(HOST, self._port))


def send(connection: HTTPConnection, request: str, body: object = None) -> None:
    """`request` is a method and a path. A `body` is sent as JSON, or as a form if it is text."""
    method, path = request.split()
    if body is None or isinstance(body, str):
        connection.request(method, path, body, _HEADERS)
    else:
        headers = _HEADERS | {"Content-Type": "application/json"}
        connection.request(method, path, msgspec.json.encode(body), headers)


def receive(connection: HTTPConnection, *, may_redirect: bool = False) -> bytes:
    reply = connection.getresponse()
    if reply.status >= (400 if may_redirect else 300):
        raise Failed(f"the console answered {reply.status}: {reply.read()[:300]!r}")
    return reply.read()


def call(connection: HTTPConnection, request: str, body: object = None) -> bytes:
    """A form's action answers with a redirect. A page that did so would be timed as a cheap one."""
    send(connection, request, body)
    return receive(connection, may_redirect=not request.startswith("GET"))
