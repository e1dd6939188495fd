import pytest

from jobworker.processes import JOBWORKER


@pytest.fixture
def command(fleet):
    """Runs `jobworker` to its end, and gives its exit status and its output."""

    def run(*arguments):
        process = fleet.run(*JOBWORKER, *arguments)
        return process.popen.wait(60), process.log

    return run
