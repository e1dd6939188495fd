"""DBOS: a workflow for each job, with a step for each poll and a durable sleep between."""

import sys
import threading
import time

from dbos import DBOS

from benchmarks.peers import calls
from benchmarks.service.replies import beast_id


@DBOS.step()
def poll_once(run: str) -> bool:
    return calls.has_ended(run)


@DBOS.workflow()
def follow(run: str, interval: float) -> None:
    while not poll_once(run):
        DBOS.sleep(interval)


def main(database: str, runs: int, interval: float) -> None:
    DBOS(config={"name": "bench", "system_database_url": database, "max_executor_threads": 2 * runs})
    DBOS.launch()
    for run in map(beast_id, range(runs)):
        DBOS.start_workflow(follow, run, interval)
        time.sleep(interval / runs)
    threading.Event().wait()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
