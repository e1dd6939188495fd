"""What stands outside the fleet: the services, a webhook's receiver, and Redis."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from chaos.cluster import Cluster
from chaos.described import DescribedService
from chaos.machine import Machine
from chaos.scenario import CUSTOMER_PLACES, WEIGHTS, WORKSPACE, WORKSPACE_PLACES, Order, Scenario, plans_of
from chaos.sentinel import SentinelCluster
from jobworker.job import Json
from jobworker.simulators.beast import BeastSimulator
from jobworker.simulators.databricks import DatabricksSimulator
from jobworker.simulators.pai.dlc import DlcSimulator
from jobworker.simulators.pai.pipeline import PipelineSimulator
from jobworker.simulators.service import ServiceSimulator
from jobworker.simulators.webhook import WebhookReceiver


class World:
    def __init__(self, scenario: Scenario, folder: Path, stack: ExitStack) -> None:
        self._scenario = scenario
        self.redis = stack.enter_context(SentinelCluster())
        self.receiver = stack.enter_context(WebhookReceiver())
        self.cluster = stack.enter_context(Cluster(folder))
        self.machine = stack.enter_context(Machine(folder))
        self.services: dict[str, ServiceSimulator] = {
            "beast": stack.enter_context(BeastSimulator(boxer=True)),
            "dlc": stack.enter_context(DlcSimulator()),
            "databricks": stack.enter_context(DatabricksSimulator(oauth=True)),
            "pipeline": stack.enter_context(PipelineSimulator()),
            "kubernetes": self.cluster,
            "shell": self.machine,
        }
        if "http" in scenario.services:
            self.services["http"] = stack.enter_context(DescribedService())

    def config(self) -> dict[str, Any]:
        tick = self._scenario.tick
        timeout = {"request_timeout": 3 * tick}
        pace = {"poll_interval": 2 * tick, "settle_time": 6 * tick, "rate_limit": 100, "max_active": 1000}
        config: dict[str, Any] = {
            "redis_url": self.redis.url,
            "tick": tick,
            "lease": self._scenario.lease,
            "connections": {name: each.settings() | timeout | pace for name, each in self.services.items()},
            "sinks": {"receiver": self.receiver.settings() | timeout},
        }
        config["connections"]["kubernetes"]["keep_finished"] = self._scenario.keep_finished
        config["connections"]["shell"]["grace"] = tick
        if self._scenario.trial == "night":
            for name in WORKSPACE:
                config["connections"][name] |= {"fair_by": "team", "weights": WEIGHTS}
            config["sinks"]["receiver"]["workflows"] = True
            shared = {"connections": list(WORKSPACE), "labels": {"cluster": "shared"}}
            config["limits"] = {
                "workspace": shared | {"max_active": WORKSPACE_PLACES},
                "customer": {"per": "customer", "max_active": CUSTOMER_PLACES},
            }
        return config

    def spec(self, order: Order) -> Json:
        padding = {"extraArgs": {"padding": "x" * order.padding}} if order.padding else {}
        return self.services[order.service].spec(order.name) | padding

    def expect(self, order: Order) -> None:
        service = self.services[order.service]
        service.forget_script(order.name)
        service.script(order.name, *plans_of(order))
