"""CPU for a poll by the `http` kind, beside one by a hand-written backend"""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_most, paired_ratio
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.meter import await_polls, watch
from benchmarks.service import Service

_POLLS_A_SECOND = 300
_BEAST_AS_A_TABLE = {
    "kind": "http",
    "poll": {
        "call": "GET /job/requests/${id}",
        "word": "body.lifeCycleStage",
        "states": {"running": ["RUNNING"], "succeeded": ["COMPLETED"], "failed": ["FAILED"]},
    },
}


class _TableFleet(Fleet):
    def configure(self) -> None:
        self._config["connections"][CONNECTION] |= _BEAST_AS_A_TABLE
        super().configure()


def measure(effort: Effort) -> list[Figure]:
    runs = _POLLS_A_SECOND * effort.interval

    def ms_a_poll(fleet: Fleet, service: Service) -> list[float]:
        fleet.follow(runs)
        await_polls(fleet, service, runs)
        windows = watch(fleet, service, seconds=effort.window, repeats=effort.repeats)
        return [window.ms_a_poll() for window in windows]

    # Both poll at the same time, so that other load weighs on both.
    with (
        Service() as one,
        Service() as other,
        Fleet(one, "beast", interval=effort.interval, grown=True) as by_hand,
        _TableFleet(other, "beast", interval=effort.interval, grown=True) as by_table,
        ThreadPoolExecutor() as threads,
    ):
        hand, table = threads.map(ms_a_poll, (by_hand, by_table), (one, other))
    return [
        Figure("the `beast` kind", "ms", hand),
        Figure("the `http` kind, with a table for Beast", "ms", table),
        paired_ratio("table / hand-written", list(zip(table, hand, strict=True)), at_most(1.3)),
    ]
