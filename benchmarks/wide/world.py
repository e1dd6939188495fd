"""A running fleet that has something of everything, in one of two sizes."""

import json
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count

from benchmarks.fleet import CONNECTION, Fleet
from benchmarks.service import Service
from benchmarks.specs import SPECS
from jobworker.config.limits import MOST_LIMITS
from jobworker.engine import Engine
from jobworker.job import Json

HELD = "held"
"""A paused connection. What is submitted to it stays queued, so the worker takes no part in a figure."""
SINK = "down"
"""It takes nothing, and is told only of the jobs with the label `told`."""


@dataclass(frozen=True)
class Size:
    name: str
    jobs: int
    """A twentieth have run, a tenth have timed out, and the rest are queued."""
    batch: int
    """The jobs of a bulk action, a fan-out's items, a backfill's times, audit entries and dead letters."""
    steps: int
    """Of one workflow. Also the number of workflows, schedules, limits, connections and a sensor's pokes."""
    page: int
    tasks: int
    """In the spec of the one job that is submitted or shown."""
    log_bytes: int


class World(Fleet):
    def __init__(self, service: Service, size: Size) -> None:
        super().__init__(service, "databricks", interval=0.2)
        self.size, names = size, [f"n{number}" for number in range(size.steps)]
        connections = self._config["connections"]
        connections |= dict.fromkeys((HELD, *names), connections[CONNECTION])
        connections["beast"] = {"kind": "beast", "url": service.url, "poll_interval": 0.2}
        connections["here"] = {"kind": "shell"}
        sink = {"kind": "webhook", "url": f"{service.url}/gone", "labels": {"told": "1"}}
        self._config["sinks"] = {SINK: sink}
        self._config["limits"] = {
            f"of-{name}": {"max_active": 5, "connections": [name]} for name in names[:MOST_LIMITS]
        }
        job, daily = {"connection": HELD, "spec": self.spec}, names[: size.steps // 2]
        self._frequent = names[len(daily) :]  # These fire, so that they have a last job, and are then paused.
        self.table = job | {"cron": "0 0 * * *"}
        self._config["schedules"] = dict.fromkeys(daily, self.table)
        self._config["schedules"] |= dict.fromkeys(self._frequent, job | {"every": "5s"})
        [task] = self.spec["tasks"]
        self.one_spec = {"tasks": [task | {"task_key": f"task-{number}"} for number in range(size.tasks)]}
        self.definition = self._definition(size.steps, size.batch)
        self._today = datetime.now(UTC).date()
        self.first_day, self.last_day = self._days_ago(size.batch), self._days_ago(1)
        self._runs = count(10**9)

    def set_up(self) -> None:
        super().set_up()
        client, size = self.client, self.size
        client.pause(HELD)
        self.until(
            "the schedules",
            lambda: all(each.last_job for each in client.schedules() if each.name in self._frequent),
            glance=0.5,
        )
        for name in self._frequent:
            client.pause_schedule(name)
        (self.folder / "table.json").write_text(json.dumps(self.table))
        (self.folder / "spec.json").write_text(json.dumps(self.one_spec))
        (self.folder / "specs.jsonl").write_text(f"{json.dumps(self.spec)}\n" * size.batch)
        (self.folder / "workflow.json").write_text(json.dumps(self.definition))
        ran = client.submit_many(CONNECTION, [self.spec] * (size.jobs // 20))
        self.logged = client.submit("beast", SPECS["beast"]).wait(120).id
        self.job = client.submit(CONNECTION, self.one_spec, key="the-key").wait(120).id
        sensor = client.submit("here", {"command": ["false"]}, poke_interval=0.01)
        self.until("the pokes", lambda: sensor.refresh().attempt >= size.steps)
        self.sensor = sensor.cancel().wait(60).id
        self.ended_workflow = client.submit_workflow(self._definition(size.steps, 1, CONNECTION)).wait(120).id
        list(client.as_completed(ran, 120))
        late = client.submit_many(HELD, [self.spec] * (size.jobs // 10), deadline=0.001)
        with closing(Engine(client.config, client.store)) as engine:
            while not late[-1].refresh().state.ended:
                engine.sweep()
        client.submit_many(HELD, [self.spec] * (size.jobs - len(ran) - len(late) - size.batch))
        batch = client.submit_many(HELD, [self.spec] * size.batch, labels={"batch": "1"})
        self.ids = [job.id for job in batch]
        for number in range(size.batch):
            client.set_limit(HELD, 1000 + number)
        self.make_dead_letters(size.batch)
        for days in range(1, min(size.batch, 30) + 1):
            client.fire("n0", at=self._days_ago(days))
        for _ in range(size.steps - 1):
            client.submit_workflow(self._definition(5, 10))
        workflow = client.submit_workflow(self.definition)
        self.workflow, self.step = workflow.id, workflow.steps["each"].id
        self._await_items()
        self.until("the AOF's rewrite", lambda: not self.redis.info("persistence")["aof_rewrite_in_progress"])

    def queue_a_job(self) -> None:
        self.fresh = self.client.submit(HELD, self.one_spec).id

    def cancel_a_job(self) -> None:
        self.fresh = self.client.submit(HELD, self.one_spec).cancel().id

    def ask_a_question(self) -> None:
        self.fresh = self.client.submit(HELD, self.one_spec, approval="Go on?").id

    def name_a_run(self) -> None:
        self.run = next(self._runs)

    def tell_the_sink(self, jobs: int = 1) -> None:
        self.client.submit_many(HELD, [self.spec] * jobs, labels={"told": "1"})

    def make_dead_letters(self, letters: int = 1) -> None:
        self.tell_the_sink(letters)
        for _ in range(letters):
            self.client.skip(SINK)

    def start_a_backfill(self) -> None:
        self.client.stop_backfill("n1")
        self.client.backfill("n1", self.first_day, self.last_day)

    def queue_the_batch(self) -> None:
        self.client.retry_many(self.client.get_many(self.ids))

    def cancel_the_batch(self) -> None:
        self.client.cancel_many(self.client.get_many(self.ids))

    def cancel_the_workflow(self) -> None:
        self.client.get_workflow(self.workflow).cancel().wait(60)

    def reopen_the_workflow(self) -> None:
        self.client.get_workflow(self.workflow).cancel().wait(60).retry()
        self._await_items()

    def _await_items(self) -> None:
        self.until("the items", lambda: self.client.get(self.step).item_counts == {"queued": self.size.batch})

    def _definition(self, steps: int, items: int, connection: str = HELD) -> Json:
        """Each step runs after two earlier ones. The first waits, and one has a fan-out."""
        step = {"connection": connection, "spec": self.spec}
        after = [sorted({f"s{n // 2}", f"s{n // 3}"} - {f"s{n}"}) for n in range(steps - 1)]
        plain = {f"s{number}": step | {"after": names} for number, names in enumerate(after)}
        return {"name": "nightly", "steps": plain | {"each": step | {"for_each": list(range(items))}}}

    def _days_ago(self, days: int) -> str:
        return str(self._today - timedelta(days))
