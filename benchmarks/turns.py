"""Times an action and its floor in turns, so that other load weighs on both."""

import time
from collections.abc import Callable

from benchmarks.figures import Figure, at_most, paired_ratio

Timed = tuple[str, Callable[[], object]]


def in_turns(action: Timed, floor: Timed, *, most: float, repeats: int, times: int = 1) -> list[Figure]:
    """The wall time of each, and their ratio. A repeat is the mean of so many `times`."""
    _warm_up, *pairs = [(_ms(action[1], times), _ms(floor[1], times)) for _ in range(repeats + 1)]
    return [
        Figure(action[0], "ms", [first for first, _ in pairs]),
        Figure(floor[0], "ms", [second for _, second in pairs]),
        paired_ratio(f"{action[0]} / {floor[0]}", pairs, at_most(most)),
    ]


def _ms(action: Callable[[], object], times: int) -> float:
    began = time.monotonic()
    for _ in range(times):
        action()
    return 1000 * (time.monotonic() - began) / times
