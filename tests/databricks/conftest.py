from contextlib import ExitStack, closing
from itertools import count

import pytest

from jobworker.backends.base import Submission
from jobworker.backends.databricks import DatabricksBackend
from jobworker.simulators.databricks import DatabricksSimulator
from jobworker.simulators.server import Simulator


@pytest.fixture
def simulator():
    with DatabricksSimulator() as simulator:
        yield simulator


@pytest.fixture
def connect(simulator):
    """Builds backends on the simulator, with some settings changed."""
    with ExitStack() as stack:

        def connect(**changes):
            settings = DatabricksBackend.Settings(**simulator.settings() | changes)
            return stack.enter_context(closing(DatabricksBackend(settings)))

        yield connect


@pytest.fixture
def backend(connect):
    return connect()


@pytest.fixture
def start(backend, simulator):
    """Submits a new job, and gives its run."""
    numbers = count()
    return lambda spec=None: backend.submit(
        Submission(f"job-{next(numbers)}", 1, spec or simulator.spec("etl"))
    )


@pytest.fixture
def stub():
    """A server for answers that the simulator never gives."""
    with Simulator() as stub:
        yield stub
