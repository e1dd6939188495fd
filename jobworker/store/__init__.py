"""All that is kept in Redis: a module for each subject, and in it a method for each of its Lua scripts."""

from collections.abc import Callable, Sequence

from redis import Redis

from jobworker.store.admission import Admission
from jobworker.store.archives import Archives
from jobworker.store.audit import Audit
from jobworker.store.cancels import Cancels
from jobworker.store.dependencies import Dependencies
from jobworker.store.fan_outs import FanOuts
from jobworker.store.firings import Firings
from jobworker.store.inspection import Inspection
from jobworker.store.jobs import Jobs
from jobworker.store.lanes import Lanes
from jobworker.store.listing import Listing
from jobworker.store.migration import migrate
from jobworker.store.operator import Operator
from jobworker.store.outbox import Outbox
from jobworker.store.polls import Polls
from jobworker.store.rules import Rules
from jobworker.store.schedulers import Schedulers
from jobworker.store.schedules import Schedules
from jobworker.store.scripts import Scripts, Wake
from jobworker.store.server import is_full
from jobworker.store.sessions import Sessions
from jobworker.store.stats import Monitor
from jobworker.store.submits import Submits
from jobworker.store.upkeep import Upkeep
from jobworker.store.waiters import Waiters
from jobworker.store.workflows import Workflows

__all__ = ["Store", "Wake"]


class Store:
    """`wake` is called whenever a change leaves lanes with work and no task on their way.

    `clock` gives milliseconds in place of Redis' own, for a test that owns the time.
    With `migrates`, data of an earlier version is converted when it is met.
    """

    def __init__(
        self,
        redis: Redis,
        namespace: str,
        wake: Callable[[Sequence[Wake]], None],
        clock: Callable[[], int] | None = None,
        *,
        migrates: bool = True,
    ) -> None:
        self._redis = redis
        scripts = Scripts(redis, namespace, wake, clock, migrate if migrates else None)
        self.jobs = Jobs(scripts)
        self.listing = Listing(scripts)
        self.dependencies = Dependencies(scripts)
        self.workflows = Workflows(scripts, self.jobs)
        self.fan_outs = FanOuts(scripts, self.jobs)
        self.lanes = Lanes(scripts)
        self.admission = Admission(scripts)
        self.rules = Rules(scripts)
        self.submits = Submits(scripts)
        self.polls = Polls(scripts)
        self.cancels = Cancels(scripts)
        self.upkeep = Upkeep(scripts)
        self.outbox = Outbox(scripts)
        self.archives = Archives(scripts)
        self.schedules = Schedules(scripts)
        self.firings = Firings(scripts)
        self.monitor = Monitor(scripts)
        self.schedulers = Schedulers(scripts, self.jobs)
        self.inspection = Inspection(scripts, self.workflows, self.outbox)
        self.audit = Audit(scripts)
        self.sessions = Sessions(scripts)
        self.operator = Operator(scripts)
        self.waiters = Waiters(scripts)

    def is_full(self) -> bool:
        return is_full(self._redis)

    def close(self) -> None:
        self._redis.close()
