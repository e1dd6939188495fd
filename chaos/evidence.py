"""What the judge may read: the services' and the receiver's records, and what the producer was told."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from chaos.cluster import Cluster
from chaos.machine import Machine
from chaos.scenario import WITHOUT_LOOKUP, Order, WorkflowOrder, plans_of
from jobworker.job import Json, mark_of
from jobworker.simulators.server import Request
from jobworker.simulators.service import ServiceSimulator, SimulatedRun

ENDINGS = ("succeeded", "failed", "cancelled", "timed_out")


@dataclass(frozen=True)
class Restore:
    """Redis forgot what was written between two moments, which are on the wall clock as events' times are."""

    snapshot_at: float
    crashed_at: float
    forgotten: Mapping[str, Order]
    """The jobs that were accepted between them, by id."""

    @cached_property
    def marks(self) -> dict[str, str]:
        """Each mark that a forgotten job may have used, with that job's id."""
        return {
            mark_of(job_id, attempt): job_id
            for job_id, order in self.forgotten.items()
            for attempt in range(1, len(plans_of(order)) + 1)
        }

    def undid(self, event: Json) -> bool:
        return self.snapshot_at < datetime.fromisoformat(event["time"]).timestamp() <= self.crashed_at


@dataclass
class Evidence:
    accepted: Mapping[str, Order]
    """By the id that `submit` returned. The jobs that a restore forgot are here only under their new ids."""
    services: Sequence[ServiceSimulator]
    events: Sequence[Json]
    arrivals: Sequence[float] = ()
    """When each event arrived."""
    accepted_at: Mapping[str, float] = field(default_factory=dict)
    refused: Sequence[Order | WorkflowOrder] = ()
    replayed: Sequence[Json] = ()
    """What arrived once the poison was lifted and the dead letters were replayed."""
    objects_left: Sequence[str] = ()
    """What is still on the cluster, long after its time."""
    workflows: Mapping[str, WorkflowOrder] = field(default_factory=dict)
    """By the id that `submit_workflow` returned."""
    approved_at: Mapping[str, float] = field(default_factory=dict)
    """When the owner set out to approve each workflow's question, by the workflow's id."""
    restore: Restore | None = None
    # What an operator is shown after a restore. No outside record can say this.
    strays: Collection[str] = ()
    """Runs, by id."""
    may_be_alive: Collection[str] = ()
    """The ended jobs whose `run_may_be_alive` is true."""

    def name(self, job_id: str, order: Order) -> str:
        return f"{order.name} ({order.service}, {job_id})"

    def runs_of(self, job_id: str, order: Order) -> list[SimulatedRun]:
        """Those that were paid for. A pipeline costs nothing until it is started."""
        return [run for run in self.made_for(job_id, order) if getattr(run, "started", True)]

    def runs_named(self, name: str) -> list[SimulatedRun]:
        return self._runs[name]

    def runs_under(self, workflow: WorkflowOrder) -> dict[str, list[SimulatedRun]]:
        """By step or item, oldest first."""
        prefix = f"{workflow.name}/"
        return {
            name.removeprefix(prefix): sorted(runs, key=lambda run: run.created)
            for name, runs in self._runs.items()
            if name.startswith(prefix)
        }

    def made_for(self, job_id: str, order: Order) -> list[SimulatedRun]:
        """Every run of its name, but for those with a forgotten job's mark, which are that job's alone."""
        owner = job_id if self.restore and job_id in self.restore.forgotten else None
        marks = self.restore.marks if self.restore else {}
        return [run for run in self._runs[order.name] if marks.get(run.mark or "") == owner]

    def is_beyond_reach(self, job_id: str, order: Order) -> bool:
        """Whether its run cannot be looked up, so that a warning on the job is all that can be done."""
        return order.service == WITHOUT_LOOKUP and job_id in self.may_be_alive

    def stands(self, event: Json) -> bool:
        return not (self.restore and self.restore.undid(event))

    @cached_property
    def ending_told_at(self) -> dict[str, float]:
        told: dict[str, float] = {}
        for event, arrival in zip(self.events, self.arrivals, strict=False):
            if event["data"]["state"] in ENDINGS and self.stands(event):
                told.setdefault(event["subject"], arrival)
        return told

    @cached_property
    def _runs(self) -> defaultdict[str, list[SimulatedRun]]:
        runs = defaultdict(list)
        for service in self.services:
            for run in list(service.runs.values()):
                runs[run.name].append(run)
        return runs


def runs_asked_about(service: ServiceSimulator, call: Request) -> Iterator[str]:
    """The ids that a call for statuses names."""
    if isinstance(service, Cluster | Machine):
        yield from service.runs_in(call)
    elif call.kind == "status":
        yield call.query.get("run_id") or call.path.rpartition("/")[2]
    elif call.kind == "list" and call.body:
        yield from call.json()["PipelineRuns"]
    elif call.kind == "list" and "JobIds" in call.query:
        yield from call.query["JobIds"].split(",")
