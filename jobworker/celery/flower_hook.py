"""Joins any Flower that is started on our app, or on one that we are mounted on."""

import asyncio
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from celery import signals

from jobworker.celery.runtime import Runtime

if TYPE_CHECKING:
    from jobworker.celery.compat.flower import RunningFlower


def attach_to_flower(runtime: Runtime) -> None:
    def prepare(sender: Any, **_: Any) -> None:
        """Flower has its app import the task modules while it starts. Other processes never import it."""
        if sender is runtime.app and "flower.app" in sys.modules:
            from jobworker.celery.compat.flower import before_start, keep_settings_out_of_log

            keep_settings_out_of_log()
            before_start(runtime.app, partial(_attach, runtime))

    signals.import_modules.connect(prepare, weak=False)


def _attach(runtime: Runtime, flower: "RunningFlower") -> None:
    from jobworker.celery.flower import buttons
    from jobworker.celery.flower.mirror import Mirror
    from jobworker.client import Client
    from jobworker.store.asking import acting_as

    client = Client(runtime.config)
    mirror = Mirror(flower, client)

    async def revoke(task_id: str, user: str) -> buttons.Answer | None:
        with acting_as(f"flower:{user}"):
            answer = await asyncio.to_thread(buttons.cancel, client, task_id)
        mirror.refresh(task_id)
        # A user's own tasks stay theirs to revoke, also while our Redis is down.
        mounted = runtime.app.main != "jobworker"
        if answer.is_unsure and buttons.may_be_a_task(task_id, flower.row(task_id), mounted):
            return None
        return answer

    flower.divert_events(mirror.hear)
    flower.divert_revokes(revoke)
    flower.reword_missing_login(buttons.NO_LOGIN)
    if runtime.config.local:
        flower.guard_metrics()
    flower.spawn(mirror.run)
