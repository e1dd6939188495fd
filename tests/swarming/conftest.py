import pytest

from jobworker.simulators.swarming import SwarmingSimulator
from tests.cli.conftest import shell  # noqa: F401
from tests.support.waiting import eventually


@pytest.fixture
def scheduler():
    with SwarmingSimulator() as simulator:
        yield simulator


@pytest.fixture
def other():
    with SwarmingSimulator(scheduler_id="other") as simulator:
        yield simulator


def states(scheduler, job):
    return [task["state"] for task in scheduler.told(job.id)]


def await_state(scheduler, job, state):
    eventually(lambda: states(scheduler, job)[-1:] == [state])
    return scheduler.told(job.id)[-1]


def await_rounds(scheduler, rounds=3):
    """So that what has not happened by then was not merely slow."""
    target = scheduler.count("callbacks") + rounds
    eventually(lambda: scheduler.count("callbacks") >= target)


def await_running(job):
    eventually(lambda: job.refresh().state == "running")
    return job
