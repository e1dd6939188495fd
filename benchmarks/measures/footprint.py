"""Redis' memory for a job that was submitted, and so has its whole history"""

import msgspec

from benchmarks.effort import Effort
from benchmarks.figures import Figure, at_most
from benchmarks.fleet import Fleet
from benchmarks.service import Service
from jobworker.job import State


def measure(effort: Effort) -> list[Figure]:
    jobs = effort.pick(1000, 200)
    with Service() as service, Fleet(service, "pai-dlc") as fleet:
        fleet.submit_many(jobs)
        fleet.until(
            "the jobs to run", lambda: fleet.client.stats().connections[0].jobs[State.RUNNING] == jobs
        )
        # The outbox keeps a fixed number of recent changes, which would swamp so few jobs.
        keys = {key for key in fleet.redis.scan_iter("jobworker:*", 1000) if not key.endswith(b":outbox")}
        used = sum(fleet.redis.memory_usage(key, samples=0) or 0 for key in keys)
    beside_spec = used / jobs - len(msgspec.json.encode(fleet.spec))
    return [
        Figure("a running job, beside its spec", "KiB", [beside_spec / 1024], at_most(2), "by `MEMORY USAGE`")
    ]
