"""One cheap reading of the whole fleet, and the heartbeats that are part of it. Durations are seconds."""

from operator import attrgetter
from typing import Literal, get_args

import msgspec

from jobworker.config import Config
from jobworker.http import CallOutcome
from jobworker.job import Json, State
from jobworker.store.calls import Barrier, Blame
from jobworker.store.schema import DURATION_BOUNDS
from jobworker.store.scripts import Seconds, Subject, milliseconds, script

# Redis serves nobody else while it reads a page.
_CONNECTIONS_A_PAGE = 20


def longest_silence(config: Config) -> float:
    """How long a worker or beat may go unheard before it is taken for gone."""
    return max(config.lease, 3 * config.tick, 5.0)


class _Reading(msgspec.Struct, frozen=True):
    def as_dict(self) -> Json:
        """The fields, as JSON holds them."""
        fields: Json = msgspec.to_builtins(self, str_keys=True)
        return fields


class FailingJob(_Reading, frozen=True):
    id: str
    failures: int
    """Failed calls in a row."""
    problem: str
    stuck: bool = False
    """Whether the sinks have been told that it needs a person."""


class LaneStats(_Reading, frozen=True, kw_only=True):
    problem: str | None = None
    """Why the lane is backing off."""
    blame: Blame | None = None
    """`either` if that error could also be the fault of the jobs that got it."""
    barrier: Barrier | None = None
    """Whether that error was about the credential, or a network rule or a setting that blocks the calls."""
    failing: int = 0
    """How many jobs back off by themselves, since their last call failed."""
    failing_jobs: list[FailingJob] = []
    """The first few of those that are to be tried next."""
    hold: float
    """How long it will make no call."""
    lag: float
    """How overdue its most overdue item is. A lane is not late for a queued job or a sink's backlog."""
    calls: dict[CallOutcome, int]
    throttles: int
    """How often the service asked us to slow down, by whatever status."""


class Histogram(_Reading, frozen=True):
    counts: tuple[int, ...] = (0,) * (len(DURATION_BOUNDS) + 1)
    """How many durations fell in each bucket of `DURATION_BOUNDS`, and then how many were longer."""
    sum: float = 0


class ConnectionStats(_Reading, frozen=True, kw_only=True):
    name: str
    jobs: dict[State, int]
    ready: int
    """Queued jobs that may start now."""
    delayed: int
    after: int = 0
    """Queued jobs that wait for other jobs."""
    oldest_queued: float
    """How long the oldest of the ready jobs has waited, not counting a delay that it asked for."""
    poll_lag: float = 0
    queue_times: Histogram = Histogram()
    """How long each attempt waited, from when it could have started."""
    skipped: int = 0
    """These are not among the cancelled `jobs`."""
    run_times: dict[State, Histogram] = {}
    """How long each attempt ran, by how it ended."""
    active: int
    """Slots in use."""
    max_active: int | None = None
    """As the workers have it. `None` until one has served the connection."""
    paused: bool
    has_rules: bool = False
    """Whether it has shares, limits or an override."""
    lanes: dict[str, LaneStats]
    """By kind: submit, poll and stop."""


class SinkStats(_Reading, frozen=True, kw_only=True):
    name: str
    backlog: int
    position: str | None = None
    """Changes whenever another change becomes the first to wait."""
    max_backlog: int | None = None
    dropped: int
    dead_letters: int
    skipped: int = 0
    """A scheduler's assignments and cancellations that were wrong or stale."""
    lane: LaneStats


class LimitStats(_Reading, frozen=True, kw_only=True):
    name: str
    kind: Literal["connection", "limit"]
    max_active: int | None = None
    """What is in force. `None` if there is none, or until a worker has loaded the config."""
    source: Literal["config", "override"]
    configured: int | None = None
    """What the config says, and what a reset goes back to."""
    per: str | None = None
    """The label for each of whose values `max_active` counts by itself."""
    active: int
    """The jobs that count against it, over all values of `per`."""
    waiting: int
    """For a limit, the jobs that wait at it. For a connection, all its queued jobs whose delay is over."""

    @property
    def size(self) -> str | None:
        """`max_active` in words."""
        if self.max_active is None:
            return None
        return f"{self.max_active} per {self.per}" if self.per else str(self.max_active)

    @property
    def origin(self) -> str:
        """`source` in words."""
        if self.source == "config" or self.configured is None:
            return self.source
        return f"override of {self.configured}"


class WorkerStats(_Reading, frozen=True, kw_only=True):
    name: str
    """Celery's node name."""
    host: str
    pid: int
    connections: list[str] = []
    sinks: list[str] = []
    schedules: list[str] = []
    problem: str | None = None
    """Why it is not consuming from the broker."""
    fingerprint: dict[str, str] = {}
    """A short hash of each top-level key of its config, secrets left out."""


class Stats(_Reading, frozen=True, kw_only=True):
    connections: list[ConnectionStats] = []
    sinks: list[SinkStats] = []
    workers: list[WorkerStats] = []
    limits: list[LimitStats] = []
    strays: int
    """All that were ever found."""
    jobs_with_strays: int
    """Among the jobs that are retained."""
    damaged: int = 0
    """Jobs that are set aside, since their records cannot be read."""
    damaged_jobs: list[str] = []
    """The ids of the first few."""
    unsent_endings: int = 0
    """Endings whose Celery tasks, such as `on_end`, are still to be sent."""
    sweep_age: float | None = None
    """The time since the last sweep. `None` if there was none."""
    kick_age: float | None = None
    beat_age: float | None = None
    """The time since beat last had a tick to send."""
    beat_sending: bool = False

    @property
    def notable_sinks(self) -> list[SinkStats]:
        """Our own, such as @flower, are of interest only when they are in trouble."""
        return [sink for sink in self.sinks if not sink.name.startswith("@") or sink.lane.problem]

    @property
    def notable_limits(self) -> list[LimitStats]:
        """Those that say more than `connections` does."""
        return [each for each in self.limits if each.kind == "limit" or each.source == "override"]


class _FleetReading(msgspec.Struct):
    stats: Stats
    """Without the connections."""
    connections: list[str] = []
    """The names that Redis knows of."""


class _ConnectionReading(msgspec.Struct):
    connection: ConnectionStats
    limit: LimitStats


class Monitor(Subject):
    def read(self, config: Config) -> Stats:
        """Covers the connections, sinks and limits of this config, and any others that Redis knows of."""
        silence, outcomes = milliseconds(longest_silence(config)), get_args(CallOutcome)
        fleet = self._read_stats(list(config.sinks), list(config.limits), outcomes, silence)
        stats, names = fleet.stats, list({*config.connections, *fleet.connections})
        for start in range(0, len(names), _CONNECTIONS_A_PAGE):
            page = {name: name in config.connections for name in names[start : start + _CONNECTIONS_A_PAGE]}
            for reading in self._read_connections(page, outcomes):
                stats.connections.append(reading.connection)
                stats.limits.append(reading.limit)
        for named in (stats.connections, stats.sinks, stats.workers, stats.limits):
            named.sort(key=attrgetter("name"))
        return stats

    def workers(self) -> list[WorkerStats]:
        """As `read` gives them, at a cost that does not grow with the connections."""
        fleet = self._read_stats([], [], get_args(CallOutcome), 0)
        return sorted(fleet.stats.workers, key=attrgetter("name"))

    def heartbeat(self, worker: WorkerStats, lifetime: float) -> None:
        report = msgspec.json.encode(worker).decode()
        self._heartbeat(_id_of(worker), report, lifetime)

    def leave(self, worker: WorkerStats) -> None:
        self._heartbeat(_id_of(worker))

    @script("monitor/read_stats", "read")
    def _read_stats(
        self, sinks: list[str], limits: list[str], outcomes: tuple[CallOutcome, ...], longest_silence: int
    ) -> _FleetReading: ...

    @script("monitor/read_connections", "read")
    def _read_connections(
        self, connections: dict[str, bool], outcomes: tuple[CallOutcome, ...]
    ) -> list[_ConnectionReading]:
        """`connections` says whether each is in the reader's config."""

    @script("monitor/heartbeat")
    def _heartbeat(self, id: str, worker: str | None = None, lifetime: Seconds | None = None) -> None:
        """`worker` is its report, as JSON."""


def _id_of(worker: WorkerStats) -> str:
    return f"{worker.host}/{worker.name}"
