from contextlib import ExitStack, closing

import pytest

from jobworker.backends.pai.dlc import DlcBackend, DlcSettings
from jobworker.simulators.pai.dlc import DlcSimulator


@pytest.fixture(autouse=True)
def no_metadata_lookups(no_outside_settings, monkeypatch):
    monkeypatch.setenv("ALIBABA_CLOUD_ECS_METADATA_DISABLED", "true")


@pytest.fixture
def dlc():
    with DlcSimulator() as simulator:
        yield simulator


@pytest.fixture
def connect_dlc(dlc):
    """Makes a backend for the simulator. A setting of `None` is left out."""
    with ExitStack() as stack:

        def connect(**changes):
            table = {key: value for key, value in (dlc.settings() | changes).items() if value is not None}
            return stack.enter_context(closing(DlcBackend(DlcSettings.model_validate(table))))

        yield connect


@pytest.fixture
def dlc_backend(connect_dlc):
    return connect_dlc()


@pytest.fixture
def dlc_run(dlc):
    """Puts a job on the simulator, as if someone else had made it `ago` seconds back."""

    def add(name="train", *, ago=0, **fields):
        run = dlc.add_run(f"dlc{len(dlc.runs)}", name, None, dlc.spec(name) | fields)
        run.created -= ago
        return run

    return add
