"""CPU for every feature through each interface, and how many times its floor that is"""

from benchmarks.effort import Effort
from benchmarks.figures import Figure
from benchmarks.report import number
from benchmarks.service import Service
from benchmarks.wide.features import FEATURES
from benchmarks.wide.interfaces import Interfaces
from benchmarks.wide.world import Size, World

SMALL = Size("small", jobs=40, batch=10, steps=5, page=20, tasks=1, log_bytes=10_000)
LARGE = Size("large", jobs=20_000, batch=2000, steps=300, page=500, tasks=100, log_bytes=10_000_000)


def measure(effort: Effort) -> list[Figure]:
    figures = []
    for size in [SMALL] if effort.quick else [SMALL, LARGE]:
        with Service(polls_to_end=1, log_bytes=size.log_bytes) as service, World(service, size) as world:
            interfaces = Interfaces(world)
            figures += [_row(f"{each.name}, {size.name}", interfaces.costs(each)) for each in FEATURES]
    return figures


def _row(label: str, costs: dict[str, tuple[float, float]]) -> Figure:
    """Its figure is the worst of its ratios."""
    note = "; ".join(f"{name} {number(ms)} ms, {ms / floor:.1f}x" for name, (ms, floor) in costs.items())
    return Figure(label, "x", [max(ms / floor for ms, floor in costs.values())], note=note)
