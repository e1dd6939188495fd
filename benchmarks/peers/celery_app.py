"""Plain Celery: a countdown chain for each job, and a task for each notification."""

from typing import Any

from celery import Celery, shared_task

from benchmarks.peers import calls


def make_app(broker: str | None = None) -> Celery:
    app = Celery("peer", broker=broker)
    app.conf.task_ignore_result = True
    return app


app = make_app()


@shared_task
def start(kind: str, spec: dict[str, Any], interval: float | None = None) -> None:
    run = calls.create(kind, spec)
    if interval:
        poll.apply_async((run, interval), countdown=interval)


@shared_task
def poll(run: str, interval: float) -> None:
    if calls.has_ended(run):
        notify.delay(run)
    else:
        poll.apply_async((run, interval), countdown=interval)


@shared_task
def notify(run: str) -> None:
    calls.tell(run)
