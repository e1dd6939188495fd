"""Stands in for every service: specs get their real checks, and runs follow the test's scripts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from jobworker.backends.base import Backend, Found, LogPage, Run, Status, Submission
from jobworker.config import Config, plugins
from jobworker.errors import Refused, UsageError
from jobworker.job import Json, State
from jobworker.operations.connections import Connections
from jobworker.settings import ConnectionSettings
from jobworker.store import Store
from jobworker.testing.outcomes import Outcome

_ANY_SERVICE = ConnectionSettings(kind="scripted", url="https://service.invalid")
# A connection of no kind knows the error codes of all these.
_KINDS = ("databricks", "beast", "kubernetes", "pai-dlc", "slurm")
# These make no call, so the real backend answers them, and a test meets the rules that production does.
_RULES = (
    *("check", "check_template", "literal", "is_code", "keeps_types", "warnings", "preview"),
    *("privileged", "runs_commands", "runs_in_notice"),
)


class OpenConfig(Config):
    """Has whatever connection it is asked for."""

    def connection(self, name: str) -> ConnectionSettings:
        return self.connections.setdefault(name, _ANY_SERVICE)


@dataclass
class ScriptedRun:
    outcome: Outcome
    ends_at: float


class Services(Connections):
    """`choose` gives the outcome of a job's next run on a connection. Times are milliseconds."""

    def __init__(
        self,
        config: Config,
        store: Store,
        clock: Callable[[], int],
        choose: Callable[[str, Submission | None], Outcome],
    ) -> None:
        super().__init__(config, store)
        self.clock, self.choose = clock, choose
        self.runs: dict[tuple[str, str], ScriptedRun] = {}
        self.stand_ins: dict[str, object] = {}
        self.stopped = 0
        self.run_ids = map(str, count(1_000_001))

    def backend(self, name: str) -> Backend[Any]:
        if name not in self._backends:
            self._backends.setdefault(name, _ScriptedBackend(name, self._config.connection(name), self))
        return self._backends[name]

    def play(self, connection: str, run_id: str, outcome: Outcome) -> ScriptedRun:
        """Have the run go this way, from now. Its log keeps the lines that it has."""
        if before := self.runs.get((connection, run_id)):
            outcome = replace(outcome, logs=[*before.outcome.logs, *outcome.logs])
        run = self.runs[connection, run_id] = ScriptedRun(outcome, self.clock() + 1000 * outcome.after)
        return run

    def next_ending(self) -> int | None:
        times = (run.ends_at for run in self.runs.values() if self.clock() < run.ends_at < math.inf)
        return min(map(math.ceil, times), default=None)


class _ScriptedBackend(Backend[ConnectionSettings]):
    idempotent = True
    bulk_size = 100

    def __init__(self, name: str, settings: ConnectionSettings, services: Services) -> None:
        super().__init__(settings)
        self._name, self._services = name, services
        self._real: Backend[Any] | None = None
        if settings is not _ANY_SERVICE:
            self._real = plugins.load("backends", settings.kind)(settings, lambda: None)
            for rule in _RULES:
                setattr(self, rule, getattr(self._real, rule))

    def check(self, spec: Json) -> None:
        """A connection of no kind takes any spec."""

    def submit(self, submission: Submission) -> Run:
        outcome = self._services.choose(self._name, submission)
        if outcome.ending is None:
            raise Refused(outcome.error or "")
        run_id = next(self._services.run_ids)
        self._services.play(self._name, run_id, outcome)
        return Run(run_id, f"{self.settings.endpoint}/runs/{run_id}")

    def find(self, submission: Submission) -> Found:
        """After the clock has skipped, the engine suspects a restore, and looks for forgotten runs."""
        return Found()

    def poll(self, run: Run) -> Status:
        scripted = self._scripted(run)
        if self._services.clock() < scripted.ends_at:
            return Status(State.RUNNING, "running")
        ending = scripted.outcome.ending or State.FAILED
        code, infrastructure = scripted.outcome.code, scripted.outcome.infrastructure
        if code and infrastructure is None:
            backends = [self._real] if self._real else [plugins.load("backends", kind) for kind in _KINDS]
            infrastructure = any(code in backend.infrastructure_codes for backend in backends)
        return Status(ending, ending.value, scripted.outcome.error, code=code, infrastructure=infrastructure)

    @property
    def can_repair(self) -> bool:
        return self._real is None or self._real.can_repair

    def find_repair(self, run: Run) -> Run | None:
        return None

    def repair(self, submission: Submission, run: Run) -> Run:
        outcome = self._services.choose(self._name, submission)
        if outcome.ending is None:
            raise Refused(outcome.error or "")
        self._services.play(self._name, run.id, outcome)
        return run

    def poll_many(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        return {run.id: self.poll(run) for run in runs}

    @property
    def can_cancel(self) -> bool:
        return self._real is None or self._real.can_cancel

    def cancel(self, run: Run) -> bool:
        scripted = self._scripted(run)
        if self.can_cancel and self._services.clock() < scripted.ends_at:
            self._services.play(self._name, run.id, Outcome(State.CANCELLED))
            self._services.stopped += 1
        return self.can_cancel

    def outputs(self, run: Run, status: Status) -> Json:
        return self._scripted(run).outcome.outputs

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        lines = self._scripted(run).outcome.logs
        return LogPage(lines[cursor or 0 :], len(lines))

    def service(self) -> Any:
        if self._name not in self._services.stand_ins:
            raise UsageError(
                f"the test kit calls no service. Put a stand-in for it in kit.services[{self._name!r}]."
            )
        return self._services.stand_ins[self._name]

    def close(self) -> None:
        super().close()
        if self._real:
            self._real.close()

    def _scripted(self, run: Run) -> ScriptedRun:
        """A run that we did not make was attached, and begins when it is first seen."""
        services = self._services
        return services.runs.get((self._name, run.id)) or services.play(
            self._name, run.id, services.choose(self._name, None)
        )
