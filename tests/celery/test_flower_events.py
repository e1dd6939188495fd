"""What a monitor that only listens to Celery's events is told."""

from types import SimpleNamespace

from celery import Celery
from celery.events import EventDispatcher

from jobworker.celery.flower import sink
from jobworker.job import Record, State


def test_a_flood_of_changes_holds_back_starts_for_a_while_but_no_ending_or_retry(monkeypatch):
    sent, clock = [], SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(EventDispatcher, "send", lambda _, kind, uuid, **row: sent.append((kind, uuid)))
    monkeypatch.setattr(sink, "current_task", SimpleNamespace(request=SimpleNamespace(hostname="worker")))
    monkeypatch.setattr(sink, "time", clock)
    monkeypatch.delenv("CELERY_BROKER_URL", raising=False)

    def change(id, state):
        return Record(
            id=id, connection="etl", state=state, sequence=2, attempt=1, created_at=1, changed_at=1, order="1"
        )

    with Celery(broker="memory://", set_as_current=False) as app:
        flower = sink.FlowerSink(app, SimpleNamespace(web_url=None, namespace="default"))
        flower.send([change(str(number), State.RUNNING) for number in range(10_000)])
        flower.send([change("a", State.RUNNING), change("b", State.FAILED), change("c", State.QUEUED)])
        clock.monotonic = lambda: 10
        flower.send([change("d", State.RUNNING)])
    assert sent[10_000:] == [("task-failed", "b"), ("task-retried", "c"), ("task-started", "d")]
