"""Sends a span for each workflow, job and attempt that has ended, by OTLP over HTTP."""

import logging
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from jobworker.errors import CredentialError, Unavailable
from jobworker.job import Record, State
from jobworker.redaction import excerpt
from jobworker.settings import Secret, UrlOrSecret
from jobworker.settings.headers import Headers
from jobworker.settings.selection import Selection
from jobworker.sinks.base import Sink
from jobworker.sinks.hooks import HookSettings, failure_of, post

log = logging.getLogger(__name__)

_PATH = "/v1/traces"
_PROTOBUF = dict.fromkeys(("Content-Type", "Accept"), "application/x-protobuf")


class OtlpSettings(HookSettings):
    needs_extra = "otlp", "opentelemetry.proto"
    keys_left_out = ("states", "late")

    url: UrlOrSecret = Field(examples=["http://localhost:4318"])
    """The collector's address for OTLP over HTTP, with or without /v1/traces."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """More headers for each call, such as Authorization. A value is text or a secret."""
    service_name: str = Field(default="jobworker", min_length=1)
    """The service that the spans are shown under."""
    workflows: Literal[True] = True
    """A workflow always has a span, since its steps hang under that."""

    @property
    def selection(self) -> Selection:
        endings = [state for state in State if state.ended]
        return super().selection._replace(states=endings, workflows=True, traces=True)


class OtlpSink(Sink[OtlpSettings]):
    Settings = OtlpSettings

    def send(self, changes: Sequence[Record]) -> None:
        # Each process that loads the config imports this module, but only a worker needs OpenTelemetry.
        from jobworker.sinks.otlp import messages

        if spans := list(messages.spans_of(changes, self.web_url)):
            self._export(messages.request(spans, self.settings.service_name, self.namespace))

    def verify(self) -> bool:
        self._export(b"")  # A request with no spans.
        return True

    def _export(self, body: bytes) -> None:
        from jobworker.sinks.otlp import messages

        url = self.settings.url
        path = "" if _PATH in (url.reveal() if isinstance(url, Secret) else url) else _PATH
        reply = post(self.http, path, body, self.settings.headers, _PROTOBUF)
        if reply.status in (401, 403):
            raise CredentialError(str(failure_of(reply, self.http.base_url)))
        if not reply.ok:
            raise failure_of(reply, self.http.base_url)
        if "html" in reply.headers.get("Content-Type", ""):
            raise Unavailable(
                f"{reply.host} answered with a web page. Check that url is OTLP's, often on 4318"
            )
        # OTLP forbids sending these again.
        if rejected := messages.rejected(reply.body):
            log.error("%s rejected %s", reply.host, excerpt(rejected, 500))
