from contextlib import ExitStack, closing

import pytest

from jobworker.backends.beast import BeastBackend, BeastSettings
from jobworker.simulators.beast import BeastSimulator


@pytest.fixture
def beast():
    with BeastSimulator() as simulator:
        yield simulator


@pytest.fixture
def guarded():
    with BeastSimulator(boxer=True) as simulator:
        yield simulator


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def build(simulator, **overrides):
            settings = BeastSettings(**simulator.settings() | overrides)
            return stack.enter_context(closing(BeastBackend(settings)))

        yield build


@pytest.fixture
def backend(beast, connect):
    return connect(beast)
