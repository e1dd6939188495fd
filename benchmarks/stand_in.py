"""A store on a real Redis, with this process in the place of the workers and the service."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from benchmarks.fleet import CONNECTION
from benchmarks.processes import Failed, System
from jobworker import Client
from jobworker.config import read_config
from jobworker.engine.dependencies import spec_to_send
from jobworker.engine.fan_outs import advance_a_fan_out
from jobworker.engine.publisher import Publisher
from jobworker.job import Json, Record, State
from jobworker.store import Store, Wake
from jobworker.store.outcomes import StoredRun
from jobworker.store.polls import Seen
from jobworker.store.submits import Accepted

_LEASE = 3600


class StandIn(System):
    """`connection` has further settings of the one connection, or of each of `names`.

    `limits` are the config's limits.
    """

    def __init__(
        self, connection: Json | None = None, limits: Json | None = None, names: Sequence[str] = (CONNECTION,)
    ) -> None:
        table = {"kind": "beast", "url": "http://127.0.0.1:1", "max_active": 10_000_000, **(connection or {})}
        self._config = read_config({"connections": dict.fromkeys(names, table), "limits": limits or {}})
        self._wakes: dict[str, deque[Wake]] = defaultdict(deque)

    def set_up(self) -> None:
        _, self.redis = self.start_redis()
        self.store = Store(self.redis, self._config.namespace, self._keep)
        self.client = self.cleanup.enter_context(Client(self._config, store=self.store))
        Publisher(self._config, self.store).publish()

    def _keep(self, wakes: Sequence[Wake]) -> None:
        for wake in wakes:
            self._wakes[wake.kind].append(wake)

    def start_jobs(self) -> list[Record]:
        """Start all that may start, and return them."""
        started, backend = [], self.client.connections.backend(CONNECTION)
        for lease in self._turns("submit"):
            jobs = [claim.record for claim in self.store.submits.claim(lease, limit=100, scopes=())]
            for job in jobs:
                if job.after and not spec_to_send(self.store, lease, job, backend):
                    raise Failed(f"job {job.id} was claimed before its upstream jobs had ended")
            outcomes = [Accepted(job.id, job.attempt, [StoredRun("here", job.id)]) for job in jobs]
            self.store.submits.commit(lease, outcomes, None, first_poll=0)
            started += jobs
        return started

    def end_runs(self) -> None:
        """Have every run succeed."""
        for lease in self._turns("poll"):
            jobs = self.store.polls.claim(lease, calls=100, bulk_size=1, early=0, fill=0).jobs
            outcomes = [Seen(job.id, job.attempt, "COMPLETED", State.SUCCEEDED) for job in jobs]
            self.store.polls.commit(lease, outcomes, None, settle=0)

    def tell_dependents(self) -> None:
        for _ in self._turns("continue"):
            while self.store.dependencies.work_off_notes() or advance_a_fan_out(self.store):
                pass

    def _turns(self, kind: str) -> Iterator[str]:
        """A lease for each wake-up of this kind, until none is left."""
        while wakes := self._wakes[kind]:
            if lease := self.store.lanes.begin_turn(wakes.popleft(), _LEASE):
                yield lease
                self.store.lanes.end_turn(lease)
