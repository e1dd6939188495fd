"""Which threads a turn's calls get."""

import threading
from dataclasses import dataclass

import pytest

from jobworker.engine.executor import Executor
from tests.support.waiting import eventually


@dataclass(eq=False)
class Call:
    name: str
    group: object = None


class Calls:
    """Each gives its name. One that is named "stuck" waits until `over`."""

    def __init__(self):
        self.taken, self.over = [], threading.Event()

    def run(self, calls):
        self.taken.append((threading.current_thread(), [call.name for call in calls]))
        for call in calls:
            if call.name == "stuck":
                self.over.wait(60)
            yield call, [call.name]


@pytest.fixture
def calls():
    yield (calls := Calls())
    calls.over.set()


def test_a_quick_call_gets_past_many_stuck_ones_and_its_thread_ends(calls):
    with Executor("quick", 256, calls.run) as executor:
        executor.add(Call(name) for name in [*["stuck"] * 20, "quick"])
        eventually(lambda: executor.collect(timeout=0.1) == ["quick"])
        eventually(lambda: sum(thread.is_alive() for thread, _ in calls.taken) == 20)


def test_a_group_shares_a_thread_and_counts_as_its_calls(calls):
    with Executor("group", 4, calls.run) as executor:
        executor.add([Call("stuck"), *(Call("stuck", calls) for _ in range(5))])
        eventually(lambda: len(calls.taken) == 2)
        assert (executor.collect(timeout=0.05), executor.load) == ([], 6)
        assert sorted(len(names) for _, names in calls.taken) == [1, 3]
        calls.over.set()
        assert (executor.collect(timeout=30), executor.busy) == (["stuck"] * 6, False)


def test_giving_up_on_a_thread_returns_only_its_unfinished_calls(calls):
    with Executor("hung", 4, calls.run) as executor:
        executor.add(Call(name, calls) for name in ("quick", "stuck", "behind"))
        eventually(lambda: executor.collect(timeout=0.05) == ["quick"])
        [(thread, _)] = calls.taken
        assert {call.name for call in executor.give_up_on(thread)} == {"stuck", "behind"}
        calls.over.set()
        thread.join(30)
        assert (executor.collect(timeout=0), executor.load) == ([], 0)
