"""The `otlp` sink, and how a trace reaches a job and its run."""

import asyncio
import subprocess
import sys

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.sdk.trace import TracerProvider

from jobworker import AsyncClient
from jobworker.tracing import receiving
from tests.support.fleet import toml
from tests.support.site import TOKENS, Site
from tests.support.waiting import eventually

TRACE, PARENT = "4b" * 16, "0f" * 8
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
TELL = {"script": 'echo "$TRACEPARENT"'}

tracer = TracerProvider().get_tracer("tests")


def attributes(span):
    return {each.key: each.value.string_value or each.value.int_value for each in span.attributes}


def traceparent_of(span, flags):
    return f"00-{span.trace_id.hex()}-{span.span_id.hex()}-{flags:02x}"


def parent_of(span):
    return span.trace_id.hex(), span.parent_span_id.hex()


def ids_of(own):
    return f"{own.context.trace_id:032x}", f"{own.context.span_id:016x}"


def test_attempts_hang_under_their_job_and_each_run_under_its_attempt(here, collector):
    here.sink("traces", collector)
    here.start()
    spec = {"script": 'echo "$TRACEPARENT"; [ "$JOBWORKER_ATTEMPT" = 2 ] || exit 3'}
    with tracer.start_as_current_span("request") as own:
        job = here.client.submit("here", spec, name="load", labels={"team": "ml"}, retries=1, retry_delay=0)
    job.wait(60)
    span = collector.span("job load")
    assert parent_of(span) == ids_of(own)
    assert attributes(span).items() >= {"jobworker.id": job.id, "jobworker.label.team": "ml"}.items()
    assert span.end_time_unix_nano // 10**6 == round(job.ended_at.timestamp() * 1000)
    first, second = sorted(collector.children(span), key=lambda each: each.start_time_unix_nano)
    told = [traceparent_of(attempt, own.context.trace_flags) for attempt in (first, second)]
    assert [*job.logs(attempt=1), *job.logs()] == told
    assert (first.status.code, attributes(first)["jobworker.error_code"]) == (
        Status.STATUS_CODE_ERROR,
        "EXIT_3",
    )
    assert second.status.code == span.status.code == Status.STATUS_CODE_UNSET
    assert span.start_time_unix_nano <= first.start_time_unix_nano < first.end_time_unix_nano
    assert first.end_time_unix_nano <= second.start_time_unix_nano < span.end_time_unix_nano
    assert attributes(collector.resources[0])["service.name"] == "jobworker"


@pytest.mark.parametrize("given", [TRACEPARENT, None])
def test_a_workflow_is_one_tree_and_a_retry_adds_to_it(here, collector, given):
    here.sink("traces", collector)
    here.start()
    steps = {
        "each": {"for_each": [1, 2], "spec": TELL},
        "last": {"after": ["each"], "spec": {"script": '[ "$JOBWORKER_ATTEMPT" = 2 ]'}},
    }
    with receiving({"traceparent": given}.get):
        flow = here.client.submit_workflow(
            {"name": "night", "defaults": {"connection": "here"}, "steps": steps}
        )
    root = collector.span("workflow night")
    assert (root.parent_span_id.hex(), root.status.code) == (
        PARENT if given else "",
        Status.STATUS_CODE_ERROR,
    )
    each, last = sorted(collector.children(root), key=lambda span: span.name)
    items = collector.children(each)
    assert sorted(attributes(item)["jobworker.step"] for item in items) == ["each[0]", "each[1]"]
    assert [len(collector.children(span)) for span in (*items, last)] == [1, 1, 1]

    flow.refresh().retry()
    eventually(lambda: len(collector.spans) == 11)
    assert len({span.span_id for span in collector.spans}) == 11
    assert {span.trace_id for span in collector.spans} == {root.trace_id}
    again = collector.children(root)[-1]
    assert again.start_time_unix_nano >= last.end_time_unix_nano
    assert [attributes(span)["jobworker.attempt"] for span in collector.children(again)] == [2]


def test_a_repeat_makes_the_same_spans(desk, collector):
    desk.sinks(traces=collector.settings())
    job = desk.client.attach("etl", 7)
    job.abandon()
    collector.inject("lost_reply", on="export")
    desk.tick()
    first = list(collector.spans)
    desk.tick(after=60)
    assert (len(first), collector.spans) == (2, first * 2)


def test_every_interface_passes_its_trace_on(rig, collector, shell, shared_redis):
    rig.config |= {"redis_url": shared_redis.url, "connections": {"here": {"kind": "shell"}}}
    rig.sink("traces", collector)

    async def submit(name):
        async with AsyncClient(rig.config) as client:
            with tracer.start_as_current_span(name) as own:
                await asyncio.sleep(0)
                await client.submit("here", TELL, name=name)
        return ids_of(own)

    async def both():
        return await asyncio.gather(submit("one"), submit("two"))

    expected = dict(zip(["one", "two"], asyncio.run(both()), strict=True))
    site = Site(rig.config | {"tokens": TOKENS})
    for name, header in {"api": TRACEPARENT, "malformed": f"00-{'0' * 32}-{PARENT}-01"}.items():
        body = {"connection": "here", "spec": TELL, "name": name}
        assert site.post("/api/v1/jobs", body, headers={"traceparent": header}).ok
    site.stop()
    (shell.folder / "jobworker.toml").write_text(toml(rig.config))
    shell.environment["TRACEPARENT"] = TRACEPARENT
    shell.run("submit", "here", "-", "--name", "typed", stdin='{"script": "true"}')

    for job in rig.client.list():
        job.cancel()
    rig.start()
    expected |= dict.fromkeys(["api", "typed"], (TRACE, PARENT))
    assert {name: parent_of(collector.span(f"job {name}")) for name in expected} == expected
    assert not collector.span("job malformed").parent_span_id


def test_without_the_sink_a_run_hangs_under_its_submitter(here):
    here.start()
    with receiving({"traceparent": TRACEPARENT}.get):
        traced = here.client.submit("here", TELL)
    plain = here.client.submit("here", {"script": 'echo "${TRACEPARENT-none}"'})
    assert [*traced.wait(60).logs(), *plain.wait(60).logs()] == [TRACEPARENT, "none"]


def test_a_trace_that_is_not_sampled_gets_no_spans(desk, collector):
    desk.sinks(traces=collector.settings())
    with receiving({"traceparent": f"00-{TRACE}-{PARENT}-00"}.get):
        desk.fail(name="unsampled")
    desk.fail(name="plain")
    desk.tick()
    assert [span.name for span in collector.spans] == ["job plain"]


def test_a_schedule_stays_out_of_the_trace_that_fires_it(desk, collector):
    hourly = {"cron": "0 * * * *", "connection": "etl", "spec": {"job_id": 1}, "name": "hourly"}
    desk.config["schedules"] = {"hourly": hourly}
    desk.sinks(traces=collector.settings())
    with tracer.start_as_current_span("sweep"):
        desk.engine.sweep()
        desk.now += 3600_000
        desk.engine.sweep()
    desk.client.list()[0].cancel()
    desk.tick()
    assert not collector.span("job hourly").parent_span_id


def test_secrets_the_full_path_and_spans_that_are_rejected(desk, collector, monkeypatch, caplog):
    monkeypatch.setenv("OTLP_URL", collector.url + "/v1/traces")
    monkeypatch.setenv("OTLP_KEY", "made-up-key")
    desk.sinks(traces={"kind": "otlp", "url": {"env": "OTLP_URL"}, "headers": {"X-Key": {"env": "OTLP_KEY"}}})
    collector.reply.partial_success.rejected_spans = 1
    collector.reply.partial_success.error_message = "too old for made-up-key"
    desk.fail()
    desk.tick()
    assert collector.headers[0]["X-Key"] == "made-up-key"
    assert "rejected 1 of the spans: too old for [hidden]" in caplog.text
    assert desk.report().backlog == 0


@pytest.mark.slow
def test_a_submit_imports_neither_extra(rig, shared_redis):
    sinks = {"a": {"kind": "otlp", "url": "http://127.0.0.1:9"}, "b": {"kind": "sql", "url": "sqlite:///x"}}
    config = rig.config | {"redis_url": shared_redis.url, "connections": {"here": {"kind": "shell"}}}
    program = f"""
import sys
sys.modules["opentelemetry"] = None  # redis-py imports it of itself, wherever it is installed.
import redis
del sys.modules["opentelemetry"]
import jobworker
client = jobworker.Client({config | {"sinks": sinks}!r})
client.submit("here", {{"script": "true"}})
print(list(client.config.sinks), [name for name in sys.modules if name.startswith(("opentel", "sqlalch"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['a', 'b'] []\n"
