import sys

import pytest

from benchmarks.figures import Figure
from benchmarks.measures.orchestrators import compare
from benchmarks.orchestrators.apps.work import Workflow
from benchmarks.orchestrators.base import Orchestrator
from benchmarks.orchestrators.systems import SYSTEMS
from benchmarks.orchestrators.trial import Figures, check_ledger
from benchmarks.processes import Failed

# Its grandchild is orphaned, uses 0.2 s of CPU and ends. Then it holds 40 MiB, which a child shares.
DETACHES = """
import os, time
reading, writing = os.pipe()
if not os.fork():
    if not os.fork():
        while time.process_time() < 0.2:
            pass
    os._exit(0)
os.close(writing)
os.read(reading, 1)
shared = b"x" * (40 << 20)
if os.fork():
    open("ready", "w").close()
time.sleep(600)
"""


class Detaching(Orchestrator):
    def set_up(self):
        self.launch("worker", [sys.executable, "-S", "-c", DETACHES])
        self.until("the orphan's end", (self.folder / "ready").exists)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has reapers and PSS")
def test_an_orphans_cpu_is_counted_and_shared_memory_only_once():
    with Detaching() as system:
        system.until("its CPU", lambda: system.cpu()["worker"] >= 0.18)
        assert 40 < system.proportional_memory()["worker"] / 2**20 < 70


@pytest.mark.parametrize(
    ("shape", "ledger"),
    [("chain", "0 2 1"), ("fan_out", "2 0"), ("fan_out", "2 0 0"), ("fan_out", "2 0 1 1")],
)
def test_a_step_that_is_lost_repeated_or_early_fails_the_measure(shape, ledger):
    check_ledger(Workflow("fan_out", 3), "2 0 1")
    with pytest.raises(Failed, match="did not run each step once"):
        check_ledger(Workflow(shape, 3), ledger)


def test_each_target_is_judged_against_the_peer_that_is_best_at_it():
    values = {name: [100] * 5 for name in SYSTEMS} | {"subprocess": [1] * 5, "jobworker": [10] * 5}
    values["Prefect"][2], values["Dagster in-process"][4] = 25, 15
    taken = {name: Figures(*(Figure(name, "s", [value]) for value in row)) for name, row in values.items()}
    rows = {figure.label.partition(":")[0]: (figure.note, figure.met) for figure in compare(taken)}
    assert rows["the chain's CPU"] == ("Prefect", True)
    assert rows["peak memory"] == ("Dagster in-process", False)
