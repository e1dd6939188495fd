import os

import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service

from jobworker.simulators.server import Response, Simulator
from tests.cli.conftest import shell  # noqa: F401  a fixture
from tests.sinks.postgres import Postgres, programs
from tests.support.waiting import eventually
from tests.webhook.conftest import desk  # noqa: F401  a fixture


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs a real PostgreSQL")
    with Postgres() as server:
        yield server


class Collector(Simulator):
    """Reads what it is sent with OpenTelemetry's own classes."""

    def __init__(self):
        super().__init__(0)
        self.spans, self.resources, self.headers = [], [], []
        self.reply = service.ExportTraceServiceResponse()
        self.route("POST", "/v1/traces", "export", self._export)

    def settings(self):
        return {"kind": "otlp", "url": self.url}

    def authenticate(self, request):
        self.headers.append(request.headers)

    def span(self, name):
        return eventually(lambda: next((span for span in self.spans if span.name == name), None))

    def children(self, parent):
        return [span for span in self.spans if span.parent_span_id == parent.span_id]

    def _export(self, request):
        assert request.headers["Content-Type"] == "application/x-protobuf"
        for each in service.ExportTraceServiceRequest.FromString(request.body).resource_spans:
            self.resources.append(each.resource)
            self.spans += [span for scope in each.scope_spans for span in scope.spans]
        return Response(200, self.reply.SerializeToString(), {"Content-Type": "application/x-protobuf"})


@pytest.fixture
def collector():
    with Collector() as simulator:
        yield simulator


@pytest.fixture
def here(rig, tmp_path):
    rig.config["connections"]["here"] = {"kind": "shell", "directory": str(tmp_path), "poll_interval": 0.05}
    return rig
