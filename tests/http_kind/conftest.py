import tomllib
from contextlib import ExitStack, closing

import pytest

from jobworker.backends.base import Submission
from jobworker.config import load_config, plugins
from jobworker.http import tries
from jobworker.simulators.server import Response, Simulator
from tests.cli.conftest import shell  # noqa: F401
from tests.http_kind.service import Renderer

POLL = """
[poll]
call = "GET /jobs/${id}"
word = "body.status"
states = { running = "busy", succeeded = "done", failed = "broken" }
"""
START = """
[start]
call = "POST /jobs"
once = "never"
id = "body.id"
"""


def attempt(spec=None):
    return Submission("a" * 20, 1, spec or {})


class Scripted(Simulator):
    """Gives the replies that a test has lined up, whatever it is asked. The last one is repeated."""

    def __init__(self):
        super().__init__()
        self._replies = []
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            self.route(method, ".*", "any", self._next)

    def says(self, *replies):
        self._replies = [each if isinstance(each, Response) else Response(200, each) for each in replies]

    @property
    def last(self):
        return self.calls[-1]

    def _next(self, request):
        return self._replies.pop(0) if self._replies[1:] else self._replies[0]


@pytest.fixture
def scripted():
    before = tries.set(1)
    with Scripted() as simulator:
        yield simulator
    tries.reset(before)


@pytest.fixture
def backend_of(scripted):
    """From the TOML of a connection to `scripted`."""
    with ExitStack() as stack:

        def make(text, under=""):
            table = {"kind": "http", "url": scripted.url + under, **tomllib.loads(text)}
            settings = load_config({"connections": {"a": table}}).connection("a")
            return stack.enter_context(closing(plugins.load("backends", settings.kind)(settings)))

        yield make


@pytest.fixture
def renderer():
    with Renderer() as simulator:
        yield simulator
