"""Posts changes as CloudEvents, in batches or one by one, signed by the Standard Webhooks scheme."""

import base64
import hashlib
import hmac
import re
import time
from collections.abc import Sequence
from typing import Any

import msgspec
from pydantic import Field, field_validator

from jobworker.errors import CredentialError, TooLarge
from jobworker.http.links import job_page
from jobworker.job import Json, Record, timestamp
from jobworker.redaction import conceal
from jobworker.settings import Secret, one_or_many
from jobworker.settings.headers import Headers
from jobworker.sinks.base import Sink
from jobworker.sinks.hooks import HookSettings, failure_of, post
from jobworker.sinks.workflow_event import workflow_event_data

MAX_BODY_BYTES = 1024 * 1024
_OWN_HEADER = re.compile(r"(?i)content-type|webhook-(id|timestamp|signature)")


class WebhookSettings(HookSettings):
    secret: tuple[Secret, ...] = Field(default=(), min_length=1)
    """Signs each call: `whsec_` and base64. A list gives one signature each, for rotation."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """More headers for each call, such as Authorization. A value is text or a secret."""
    batch: bool = True
    """If false, each call carries one event, as an object."""

    @field_validator("secret", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return one_or_many(value)

    @field_validator("headers")
    @classmethod
    def _none_of_ours(cls, headers: dict[str, str | Secret]) -> dict[str, str | Secret]:
        for name in filter(_OWN_HEADER.fullmatch, headers):
            raise ValueError(f"jobworker sets {name} itself. Remove it")
        return headers

    @property
    def changes_per_call(self) -> int:
        return self.max_batch if self.batch else 1


class _Data(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    sequence: int
    state: str
    connection: str
    name: str | None
    key: str | None
    labels: msgspec.Raw
    attempt: int
    remote_id: str | None
    url: str | None
    error: str | None
    error_kind: str | None
    error_code: str | None
    stalled_reason: str | None
    created_at: str
    started_at: str | None
    ended_at: str | None
    late: bool = False
    workflow: str | None = None
    workflow_name: str | None = None
    step: str | None = None
    scheduled_time: str | None = None
    question: str | None = None
    answer_url: str | None = None


class _Event(msgspec.Struct, kw_only=True, gc=False):
    specversion: str = "1.0"
    id: str
    source: str
    type: str
    subject: str
    time: str
    data: _Data | Json


class WebhookSink(Sink[WebhookSettings]):
    Settings = WebhookSettings

    def send(self, changes: Sequence[Record]) -> None:
        if len(changes) > 1 and not self.settings.batch:
            raise TooLarge("with batch = false, a call carries one event")
        source = f"jobworker/{self.namespace}"
        events = [_event(change, source, self.web_url) for change in changes]
        body = msgspec.json.encode(events if self.settings.batch else events[0])
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge(f"a body of {len(body):,} bytes is over a webhook's limit of 1 MiB")
        # Receivers skip an id that they have seen, so only calls with the same events may share one.
        identity = msgspec.json.encode([source, [event.id for event in events]])
        headers = self._headers("msg_" + hashlib.sha256(identity).hexdigest()[:32], body)
        reply = post(self.http, "", body, self.settings.headers, headers)
        if not reply.ok:
            raise failure_of(reply, self.http.base_url)

    def _headers(self, call_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        headers = {
            "Content-Type": f"application/cloudevents{'-batch' if self.settings.batch else ''}+json",
            "webhook-id": call_id,
            "webhook-timestamp": now,
        }
        if self.settings.secret:
            signed = f"{call_id}.{now}.".encode() + body
            digests = (hmac.digest(_key(secret), signed, "sha256") for secret in self.settings.secret)
            headers["webhook-signature"] = " ".join(f"v1,{base64.b64encode(d).decode()}" for d in digests)
        return headers


def _event(change: Record, source: str, web_url: str | None) -> _Event:
    return _Event(
        id=change.change_id,
        source=source,
        type=f"jobworker.{change.about}.{change.event or change.state}",
        subject=change.id,
        time=timestamp(change.changed_at),
        data=workflow_event_data(change) if change.about == "workflow" else _job_data(change, web_url),
    )


def _job_data(change: Record, web_url: str | None) -> _Data:
    return _Data(
        id=change.id,
        sequence=change.sequence,
        state=change.state,
        connection=change.connection,
        name=change.name,
        key=change.key,
        labels=msgspec.Raw(change.labels_json),
        attempt=change.attempt,
        remote_id=change.remote_id,
        url=change.url,
        error=change.error,
        error_kind=change.error_kind,
        error_code=change.error_code,
        stalled_reason=change.held,
        created_at=timestamp(change.created_at),
        started_at=timestamp(change.started_at) if change.started_at else None,
        ended_at=timestamp(change.ended_at) if change.ended_at else None,
        late=change.late,
        workflow=change.workflow,
        workflow_name=change.workflow_name,
        step=change.step,
        question=change.question,
        answer_url=job_page(web_url, change.id) if change.question else None,
        scheduled_time=timestamp(change.scheduled_at) if change.scheduled_at else None,
    )


def _key(secret: Secret) -> bytes:
    encoded = conceal(secret.reveal().removeprefix("whsec_").rstrip("="))
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise CredentialError(
            "a webhook's secret must be whsec_ followed by base64. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key
