"""Submits the night's workflows, and acts on what the receiver hears of them, as their owner would."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from chaos.producer import Producer
from chaos.scenario import Scenario, WorkflowOrder
from chaos.steps import MARKED, definition
from chaos.workflows import EVENTS
from chaos.world import World
from jobworker import Client
from jobworker.errors import WrongState
from jobworker.job import Json


class Owner:
    def __init__(self, scenario: Scenario, world: World, client: Client, producer: Producer) -> None:
        self.accepted: dict[str, WorkflowOrder] = {}
        """By the id that `submit_workflow` returned."""
        self.approved_at: dict[str, float] = {}
        self._scenario, self._world, self._client, self._producer = scenario, world, client, producer
        self._ids: dict[str, str] = {}
        self._open: set[str] = set()

    def run(self, start: float, patience: float) -> None:
        """Lasts until it has heard of each workflow's last ending, or nothing of any for too long."""
        orders, heard, read, last_news = self._scenario.workflows(), set(), 0, start
        while (orders or self._open) and not self._producer.stopping.wait(0.05):
            while orders and time.monotonic() >= start + orders[0].at:
                self._producer.insist(partial(self._submit, orders.pop(0)))
            news = self._world.receiver.events[read:]
            read += len(news)
            for event in news:
                workflow_id = event["data"].get("workflow", event["subject"])
                if workflow_id in self.accepted and event["id"] not in heard:
                    heard.add(event["id"])
                    self._hear(workflow_id, event)
                    last_news = time.monotonic()
            if time.monotonic() > last_news + patience:
                return

    def _submit(self, order: WorkflowOrder) -> None:
        steps = definition(order, self._world.machine, self._scenario.tick)
        after = [self._ids[order.after]] if order.after else None
        workflow_id = self._client.submit_workflow(steps, key=order.name, after=after).id
        self.accepted[workflow_id], self._ids[order.name] = order, workflow_id
        self._open.add(workflow_id)

    def _hear(self, workflow_id: str, event: Json) -> None:
        fate, kind = self.accepted[workflow_id].fate, event["type"].removeprefix("jobworker.")
        job, workflow = (
            partial(self._client.get, event["subject"]),
            partial(self._client.get_workflow, workflow_id),
        )
        match fate, kind:
            case "unanswered", "job.approval":
                pass
            case "rejected", "job.approval":
                self._act(lambda: job().reject())
            case _, "job.approval":
                self.approved_at.setdefault(workflow_id, time.monotonic())
                self._act(lambda: job().approve())
            case "cancelled", "job.running" if event["data"]["step"] == "load[0]":
                self._act(lambda: workflow().cancel())
            case "retried", "workflow.failed":
                self._act(lambda: workflow().retry())
            case "marked", "workflow.failed":
                self._act(lambda: workflow().steps["total"].mark_succeeded({"word": MARKED}))
        if kind == f"workflow.{EVENTS[fate][-1]}":
            self._open.discard(workflow_id)

    def _act(self, action: Callable[[], object]) -> None:
        def unless_done() -> None:
            # A call whose reply was lost is refused the second time. A wrong refusal shows in the ending.
            with suppress(WrongState):
                action()

        self._producer.insist(unless_done)
