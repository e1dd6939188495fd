"""The time that the HTTP API takes, beside the Python client"""

from benchmarks.console import Console, call
from benchmarks.effort import Effort
from benchmarks.figures import Figure
from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.service import Service
from benchmarks.turns import in_turns


def measure(effort: Effort) -> list[Figure]:
    with Service() as service, Fleet(service, "databricks", workers=0) as fleet:
        fleet.submit_many(1000)
        job = {"connection": CONNECTION, "spec": fleet.spec}
        with Console(fleet).connect() as connection:
            return in_turns(
                ("`GET /jobs?limit=500`", lambda: call(connection, "GET /api/v1/jobs?limit=500")),
                ("`client.list`", lambda: fleet.client.list(limit=500)),
                most=5,
                repeats=effort.pick(9, 3),
                times=5,
            ) + in_turns(
                ("`POST /jobs`", lambda: call(connection, "POST /api/v1/jobs", job)),
                ("`client.submit`", lambda: fleet.client.submit(CONNECTION, fleet.spec)),
                most=4,
                repeats=effort.pick(9, 5),
                times=100,
            )
