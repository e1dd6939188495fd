"""Traces through `jobworker.run`, on real workers."""

import json
import sys

import pytest
import redis

from tests.support.waiting import eventually

APP = """
import json, os, celery, redis, jobworker
from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())
if os.environ["INSTRUMENTED"]:
    CeleryInstrumentor().instrument()
app = celery.Celery("shop", broker={url!r}, backend={url!r})
jobworker.mount(app)
notes = redis.Redis.from_url({url!r})


@app.task(name="note", bind=True)
def note(task, _, name):
    notes.hset("traces", name, task.request.get("traceparent") or "00-none")


if __name__ == "__main__":
    for name in "ab":
        spec = {{"script": "until [ -e go ]; do sleep 0.05; done"}}
        ending = app.signature("note", (name + " on_end",))
        run = jobworker.run.s(connection="here", spec=spec, name=name, on_end=ending)
        with trace.get_tracer("shop").start_as_current_span(name) as span:
            (run | app.signature("note", (name,))).delay()
        print(json.dumps([name, format(span.context.trace_id, "032x")]))
"""


@pytest.mark.parametrize("instrumented", ["yes", ""], ids=["instrumented worker", "plain worker"])
def test_overlapping_chains_keep_their_own_traces(fleet, collector, instrumented):
    url = fleet.server.url[:-1] + "1"
    (fleet.folder / "shop.py").write_text(APP.format(url=url))
    fleet.config["connections"]["here"] = {"kind": "shell", "poll_interval": 0.1}
    fleet.sink("traces", collector)
    fleet.environment["INSTRUMENTED"] = "yes"
    producer = fleet.run(sys.executable, "shop.py")
    fleet.environment["INSTRUMENTED"] = instrumented
    fleet.worker("--pool=threads", app="shop")
    assert producer.popen.wait(60) == 0
    traces = dict(map(json.loads, producer.log.splitlines()))

    client = fleet.client
    eventually(lambda: len(client.list(state="running")) == 2)
    (fleet.folder / "go").touch()
    with redis.Redis.from_url(url, decode_responses=True) as notes:
        eventually(lambda: notes.hlen("traces") == 4)
        seen = {name: header.split("-")[1] for name, header in notes.hgetall("traces").items()}
    assert seen == traces | {f"{name} on_end": trace for name, trace in traces.items()}
    assert {name: collector.span(f"job {name}").trace_id.hex() for name in traces} == traces
