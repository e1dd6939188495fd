"""The fleet's stats for Prometheus. Every scrape is one reading from Redis."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from jobworker.errors import JobworkerError
from jobworker.store.schema import DURATION_BOUNDS
from jobworker.store.stats import Histogram, LaneStats, Stats

log = logging.getLogger(__name__)

Samples = Iterable[tuple[Mapping[str, str], float | None]]

# Each is a name, the field that it shows, and its help. A name that ends in _total is a counter.
_OF_FLEET = (
    ("strays_total", "strays", "Runs found that should not exist."),
    ("jobs_with_strays", "jobs_with_strays", "Retained jobs that have a stray run."),
    ("damaged_jobs", "damaged", "Jobs that are set aside as damaged."),
    ("beat_up", "beat_sending", "Whether beat is sending ticks."),
)
_OF_CONNECTION = (
    ("ready_jobs", "ready", "Queued jobs that may start now."),
    ("delayed_jobs", "delayed", "Queued jobs whose delay is not over."),
    ("oldest_queued_seconds", "oldest_queued", "How long the oldest ready job has waited."),
    ("poll_lag_seconds", "poll_lag", "How overdue the most overdue poll is."),
    ("slots_in_use", "active", "Jobs that count against max_active."),
    ("slots", "max_active", "The connection's max_active."),
    ("paused", "paused", "Whether submits are paused."),
)
_OF_LIMIT = (
    ("limit_max_active", "max_active", "The max_active in force. With per, that of each value."),
    ("limit_active_jobs", "active", "Jobs that count against the limit, over all values of per."),
    ("limit_waiting_jobs", "waiting", "Jobs that wait at the limit."),
)
_OF_SINK = (
    ("sink_backlog", "backlog", "Changes that wait for the sink."),
    ("sink_max_backlog", "max_backlog", "The backlog past which changes are dropped."),
    ("sink_dropped_total", "dropped", "Changes dropped past max_backlog."),
    ("sink_dead_letters", "dead_letters", "Changes that the sink refused."),
    ("sink_skipped_total", "skipped", "A scheduler's orders that were wrong or stale."),
)
_OF_LANE = (
    ("throttles_total", "throttles", "Times that a service or a sink asked us to slow down."),
    ("failing_jobs", "failing", "Jobs that back off by themselves, since their last call failed."),
    ("lane_hold_seconds", "hold", "How long the lane will make no call."),
)


class FleetCollector(Collector):
    def __init__(self, read: Callable[[], Stats]) -> None:
        self._read = read

    def collect(self) -> Iterator[Metric]:
        try:
            stats = self._read()
        except JobworkerError as error:
            log.warning("%s", error)
            stats = None
        yield _metric("up", "Whether Redis could be read.", [({}, stats is not None)])
        if stats:
            yield from _fleet_metrics(stats)
            yield from _connection_metrics(stats)
            yield from _duration_metrics(stats)
            yield from _limit_metrics(stats)
            yield from _fields(_OF_SINK, [({"sink": sink.name}, sink) for sink in stats.sinks])
            yield from _lane_metrics(stats)


def _fleet_metrics(stats: Stats) -> Iterator[Metric]:
    yield from _fields(_OF_FLEET, [({}, stats)])
    yield _metric(
        "last_tick_age_seconds",
        "The time since the tick last ran.",
        [({"tick": "sweep"}, stats.sweep_age), ({"tick": "kick"}, stats.kick_age)],
    )
    stuck = sum(worker.problem is not None for worker in stats.workers)
    yield _metric(
        "workers",
        "Workers with a heartbeat.",
        [({"state": "consuming"}, len(stats.workers) - stuck), ({"state": "stuck"}, stuck)],
    )


def _connection_metrics(stats: Stats) -> Iterator[Metric]:
    connections = [({"connection": connection.name}, connection) for connection in stats.connections]
    yield from _fields(_OF_CONNECTION, connections)
    yield _metric(
        "jobs",
        "Retained jobs.",
        (
            ({**labels, "state": str(state)}, count)
            for labels, connection in connections
            for state, count in sorted([*connection.jobs.items(), ("skipped", connection.skipped)])
        ),
    )
    yield _metric(
        "connection_workers",
        "Consuming workers whose config has the connection.",
        (
            (labels, sum(connection.name in each.connections and not each.problem for each in stats.workers))
            for labels, connection in connections
        ),
    )


def _duration_metrics(stats: Stats) -> Iterator[Metric]:
    yield _histogram(
        "queue_seconds",
        "How long attempts waited, from when they could have started.",
        (({"connection": connection.name}, connection.queue_times) for connection in stats.connections),
    )
    yield _histogram(
        "run_seconds",
        "How long attempts ran, by how they ended.",
        (
            ({"connection": connection.name, "state": state.value}, times)
            for connection in stats.connections
            for state, times in sorted(connection.run_times.items())
        ),
    )


def _limit_metrics(stats: Stats) -> Iterator[Metric]:
    """No series is for a share or a value of `per`, since producers can make any number of those."""
    limits = [({"limit": limit.name, "kind": limit.kind}, limit) for limit in stats.limits]
    yield from _fields(_OF_LIMIT, limits)
    yield _metric(
        "limit_overridden",
        "Whether `jobworker limit` has replaced the config's max_active.",
        ((labels, limit.source == "override") for labels, limit in limits),
    )


def _lane_metrics(stats: Stats) -> Iterator[Metric]:
    lanes: list[tuple[dict[str, str], LaneStats]] = [
        ({"lane": kind, "target": connection.name}, lane)
        for connection in stats.connections
        for kind, lane in sorted(connection.lanes.items())
    ]
    lanes += (({"lane": "deliver", "target": sink.name}, sink.lane) for sink in stats.sinks)
    yield from _fields(_OF_LANE, lanes)
    yield _metric(
        "lane_stalled",
        "Whether the lane is backing off.",
        ((labels, lane.problem is not None) for labels, lane in lanes),
    )
    yield _metric(
        "calls_total",
        "HTTP calls that workers made.",
        (
            ({**labels, "outcome": outcome}, count)
            for labels, lane in lanes
            for outcome, count in sorted(lane.calls.items())
        ),
    )


def _fields(
    table: Iterable[tuple[str, str, str]], sources: Iterable[tuple[Mapping[str, str], object]]
) -> Iterator[Metric]:
    for name, field, meaning in table:
        yield _metric(name, meaning, ((labels, getattr(source, field)) for labels, source in sources))


def _histogram(name: str, meaning: str, series: Iterable[tuple[Mapping[str, str], Histogram]]) -> Metric:
    metric = Metric(f"jobworker_{name}", meaning, "histogram")
    bounds = [*(str(float(bound)) for bound in DURATION_BOUNDS), "+Inf"]
    for labels, histogram in series:
        for bound, count in zip(bounds, accumulate(histogram.counts), strict=True):
            metric.add_sample(f"{metric.name}_bucket", {**labels, "le": bound}, count)
        metric.add_sample(f"{metric.name}_count", dict(labels), sum(histogram.counts))
        metric.add_sample(f"{metric.name}_sum", dict(labels), histogram.sum)
    return metric


def _metric(name: str, meaning: str, samples: Samples) -> Metric:
    name = f"jobworker_{name}"
    metric = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
    for labels, value in samples:
        if value is not None:
            metric.add_sample(name, dict(labels), float(value))
    return metric
