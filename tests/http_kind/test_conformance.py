from functools import partial

from jobworker.backends.http import HttpBackend
from jobworker.testing.conformance import BackendConformance
from tests.http_kind.service import Renderer


class TestToken(BackendConformance):
    backend = HttpBackend
    simulator = partial(Renderer, "token")


class TestId(TestToken):
    simulator = partial(Renderer, "id")


class TestFind(TestToken):
    simulator = partial(Renderer, "find")


class TestNever(TestToken):
    simulator = partial(Renderer, "never")
