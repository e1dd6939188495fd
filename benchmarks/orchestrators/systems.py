"""Each system by its name in the figures."""

from benchmarks.orchestrators.base import Orchestrator
from benchmarks.orchestrators.ours import Jobworker, Subprocess
from benchmarks.orchestrators.peers import Airflow, Dagster, DagsterInProcess, Prefect

PEERS: dict[str, type[Orchestrator]] = {
    "Prefect": Prefect,
    "Airflow": Airflow,
    "Dagster": Dagster,
    "Dagster in-process": DagsterInProcess,
}
SYSTEMS = {"subprocess": Subprocess, "jobworker": Jobworker, **PEERS}
