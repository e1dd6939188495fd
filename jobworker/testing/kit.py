"""Lets a test run code that uses jobworker, with no worker, no network and no sleeping."""

import math
import os
import time
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self, Unpack
from unittest.mock import patch

from jobworker.backends.base import Submission
from jobworker.client import Client, Job
from jobworker.config import DEFAULT_FILE, Config, ConfigSource, load_config
from jobworker.errors import UsageError, WrongState
from jobworker.job import DurationLike, Json, OptionValues, Record, moment
from jobworker.operations.verbs.job import JobView
from jobworker.settings import seconds
from jobworker.settings.selection import Selection
from jobworker.spec.for_each import FanOutOptions
from jobworker.spec.options import Options
from jobworker.testing.outcomes import Outcome, success
from jobworker.testing.services import OpenConfig
from jobworker.testing.submitted import Pattern, Submitted
from jobworker.testing.tasks import SentTask, Tasks
from jobworker.testing.world import MovingWatch, World

_MOST_SHOWN = 10


class Kit:
    """While it is entered, every client and every Celery app of the process uses it, however old."""

    def __init__(self, config: ConfigSource = None, *, now: datetime | None = None) -> None:
        self.config = _kit_config(config)
        self._world = World(self.config, self._choose, 1000 * (now.timestamp() if now else time.time()))
        self._intake = self._world.intake
        self._tasks = Tasks(self._world)
        self._scripts: list[tuple[Pattern, deque[Outcome]]] = []
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        world = self._world
        parts = {
            "config": self.config,
            "store": world.store,
            "connections": world.services,
            "_intake": self._intake,
        }

        def adopt(client: Client, config: ConfigSource = None, *, store: object = None) -> None:
            vars(client).update(parts, _app=None)

        members: dict[str, Any] = {
            # A property of the class hides the attribute of a client that was made at import time.
            **{name: property(lambda _, part=part: part) for name, part in parts.items()},  # type: ignore[misc]
            "__init__": adopt,
            "_watch": lambda _, jobs, timeout: MovingWatch(world, jobs, timeout),
            "close": lambda _: None,
        }
        self._exit.callback(world.close)
        self._exit.enter_context(patch.multiple(Client, create=True, **members))
        self._exit.enter_context(self._tasks.captured())
        self.client = Client()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @property
    def now(self) -> datetime:
        return moment(self._world.now)

    @property
    def submitted(self) -> list[Submitted]:
        """Each job once, oldest first, as it was first submitted. A step's items follow it."""
        jobs = list(self._intake.submitted.values())
        return [each for job in jobs for each in (job, *self._items_of(job))]

    @property
    def notifications(self) -> list[Record]:
        """What a sink has been told: each job's record after each change, as far as the engine has run."""
        return [change for change in self._world.changes if not change.event]

    @property
    def late_notifications(self) -> list[Record]:
        """What a sink with `late = true` has been told besides: each job's record as it became late."""
        return [change for change in self._world.changes if (change.about, change.event) == ("job", "late")]

    @property
    def workflow_notifications(self) -> list[Record]:
        """What a sink with `workflows = true` has been told besides. Each record has its `event`."""
        asked = Selection((), False, (), {}, workflows=True)
        return list(filter(asked.wants, self._world.changes))

    @property
    def tasks(self) -> list[SentTask]:
        """Each Celery message, oldest first, whether or not it has run."""
        return list(self._tasks.sent)

    @property
    def services(self) -> dict[str, object]:
        """What `client.service(name)` gives. The test fills it."""
        return self._world.services.stand_ins

    def script(
        self, connection: str, *outcomes: Outcome, spec: Json | None = None, **options: Unpack[OptionValues]
    ) -> None:
        """Each run of a matching job takes the next outcome, and the last repeats. A later script wins."""
        self.config.connection(connection)
        if not outcomes or not all(isinstance(outcome, Outcome) for outcome in outcomes):
            raise UsageError("script takes one or more of success(), failure(), refusal() and running().")
        self._scripts.insert(0, (Pattern(connection, spec, options), deque(outcomes)))

    def drain(self) -> None:
        """Run the engine until nothing is left to happen, through every delay and time limit."""
        self._world.run(math.inf)

    def advance(self, duration: DurationLike = 0, *, schedules: bool = True) -> None:
        """Run the engine for only this long on the kit's clock, and fire the schedules on the way."""
        until = self._world.now + 1000 * seconds(duration)
        if schedules and until > self._world.now:
            self._world.run_with_schedules(until)
        else:
            self._world.run(until)
        self._world.skip_to(until)

    def finish(self, job: JobView, outcome: Outcome | None = None) -> None:
        """End a job's present run with this outcome, or else with success."""
        self.advance()
        current = self.client.get(job.id)
        if current.state.ended or not current.remote_id:
            raise WrongState(f"job {job.id} is {current.state}, so it has no run to finish.")
        with self._world.lock:
            self._world.services.play(current.connection, current.remote_id, outcome or success())
        self.advance()

    def assert_submitted(
        self,
        connection: str | None = None,
        spec: Json | None = None,
        *,
        times: int = 1,
        **options: Unpack[OptionValues],
    ) -> list[Job]:
        """Check that exactly `times` jobs match, and return them as they are now."""
        __tracebackhide__ = True
        pattern = Pattern(connection, spec, options)
        compared = [(job, pattern.differences(job)) for job in self.submitted]
        matches = [job for job, differences in compared if not differences]
        if len(matches) != times:
            raise AssertionError(
                f"expected {times} of the submitted jobs to match {pattern}, but {len(matches)} did. "
                + _nearest(compared)
            )
        return [self.client.get(job.id) for job in matches]

    def _items_of(self, step: Submitted) -> list[Submitted]:
        found = self.client.get_many([step.id]) if isinstance(step.options, FanOutOptions) else []
        return [replace(step, id=item.id, spec=item.spec) for job in found for item in job.items()]

    def _choose(self, connection: str, submission: Submission | None) -> Outcome:
        job = Submitted("", connection, {}, Options())
        if submission:
            # A slice or a corrected retry has its own connection and spec.
            [found] = self._world.store.jobs.read([submission.job_id])
            first = self._intake.submitted.get((found and found.record.item_of) or submission.job_id, job)
            job = replace(first, connection=connection, spec=submission.spec)
        for pattern, outcomes in self._scripts:
            if not pattern.differences(job):
                return outcomes.popleft() if len(outcomes) > 1 else outcomes[0]
        return success()


def _kit_config(source: ConfigSource) -> Config:
    if source is None and not os.environ.get("JOBWORKER_CONFIG") and not Path(DEFAULT_FILE).exists():
        return OpenConfig()
    config = load_config(source)
    return config if config.connections else OpenConfig(**{**dict(config), "connections": {}})


def _nearest(compared: list[tuple[Submitted, list[str]]]) -> str:
    if not compared:
        return "Nothing was submitted."
    nearest = sorted(compared, key=lambda pair: len(pair[1]))[:_MOST_SHOWN]
    lines = [
        f"  {job.options.name or job.id} on {job.connection}: {'; '.join(differences) or 'matches'}"
        for job, differences in nearest
    ]
    return "\n".join([f"Of the {len(compared)} submitted, the nearest:", *lines])
