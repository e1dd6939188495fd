"""Records as OTLP's messages."""

from collections.abc import Iterator, Mapping, Sequence

# Protobuf has types only where the benchmarks' peers are installed.
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from jobworker.http.links import job_page
from jobworker.job import FAILURES, Record
from jobworker.tracing.spans import SpanPlace, place_of, place_of_attempt

_FIELDS = ("id", "name", "key", "connection", "attempt", "workflow", "step", "schedule")
_FIELDS_OF_AN_ENDING = ("outcome", "error_kind", "error_code", "remote_id", "url")


def spans_of(changes: Sequence[Record], web_url: str | None) -> Iterator[Span]:
    for record in changes:
        place = place_of(record)
        if not (place.sampled and record.ended_at):  # A workflow's `late` or a job's question ends nothing.
            continue
        if record.event == "attempt":
            start = record.submitted_at or record.changed_at
            yield _span(record, place_of_attempt(record), f"attempt on {record.connection}", start, web_url)
        else:
            name = f"{record.about} {record.name or record.connection}"
            yield _span(record, place, name, record.reopened_at or record.created_at, web_url)


def request(spans: Sequence[Span], service_name: str, namespace: str) -> bytes:
    resource = Resource(
        attributes=_attributes({"service.name": service_name, "service.namespace": namespace})
    )
    scoped = ScopeSpans(scope=InstrumentationScope(name="jobworker"), spans=spans)
    whole = ResourceSpans(resource=resource, scope_spans=[scoped])
    return bytes(service.ExportTraceServiceRequest(resource_spans=[whole]).SerializeToString())


def rejected(reply: bytes) -> str | None:
    try:
        part = service.ExportTraceServiceResponse.FromString(reply).partial_success
    except DecodeError:  # Some vendors accept in JSON.
        return None
    return f"{part.rejected_spans} of the spans: {part.error_message}" if part.rejected_spans else None


def _span(record: Record, place: SpanPlace, name: str, start: int, web_url: str | None) -> Span:
    values = {field: getattr(record, field) for field in (*_FIELDS, *_FIELDS_OF_AN_ENDING)}
    values |= {f"label.{label}": value for label, value in record.labels.items()}
    if record.about == "job":
        values["page"] = job_page(web_url, record.id)
    failed = record.state in FAILURES and not record.not_yet
    return Span(
        trace_id=bytes.fromhex(place.trace_id),
        span_id=bytes.fromhex(place.span_id),
        parent_span_id=bytes.fromhex(place.parent_id),
        name=name,
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=start * 10**6,
        end_time_unix_nano=max(start, record.ended_at or 0) * 10**6,
        attributes=_attributes({f"jobworker.{key}": value for key, value in values.items()}),
        status=Status(code=Status.STATUS_CODE_ERROR, message=record.error or "") if failed else None,
    )


def _attributes(values: Mapping[str, str | int | None]) -> list[KeyValue]:
    return [
        KeyValue(
            key=key,
            value=AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value),
        )
        for key, value in values.items()
        if value
    ]
