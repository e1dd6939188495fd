"""jobworker, and the floor under it."""

import sys
import time

from benchmarks.fleet import CONNECTION
from benchmarks.orchestrators.apps.work import PARALLELISM, Workflow, command
from benchmarks.orchestrators.base import Orchestrator
from jobworker import Client
from jobworker.demo.tables import toml_table
from jobworker.job import Json
from jobworker.processes import JOBWORKER


class Jobworker(Orchestrator):
    def set_up(self) -> None:
        config: Json = {
            "redis_url": self.start_redis()[0],
            "connections": {CONNECTION: {"kind": "shell", "max_active": PARALLELISM}},
        }
        file = self.folder / "jobworker.toml"
        file.write_text(toml_table(None, config))
        self._client = self.cleanup.enter_context(Client(file))
        self.launch("worker", [*JOBWORKER, "worker"])
        self.until("a worker", lambda: " ready." in (self.folder / "worker.log").read_text())

    def run(self, workflow: Workflow) -> float:
        definition = {"name": workflow.name, "steps": self._steps(workflow)}
        began = time.monotonic()
        state = self._client.submit_workflow(definition).wait(180).state
        if state != "succeeded":
            raise self.failure(f"{workflow.name} is {state}")
        return time.monotonic() - began

    def _steps(self, workflow: Workflow) -> Json:
        def step(number: object) -> Json:
            return {"connection": CONNECTION, "spec": {"command": command(number, str(self.ledger))}}

        numbers = list(range(workflow.steps))
        if workflow.shape == "fan_out":
            return {"step": step("${item}") | {"for_each": numbers}}
        return {str(at): step(at) | {"after": [str(at - 1)] if at else []} for at in numbers}


class Subprocess(Orchestrator):
    def set_up(self) -> None:
        self.start_caller(sys.executable, "subprocess_app")

    def run(self, workflow: Workflow) -> float:
        return self.call(workflow)
