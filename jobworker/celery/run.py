"""`jobworker.run`: a job as a Celery task. It stores the job with its own continuation, and returns."""

from typing import Any, NoReturn

from celery import Celery, states
from celery.exceptions import Ignore
from celery.worker import state as worker_state

from jobworker.celery.resume import new_waiter
from jobworker.celery.runtime import OwnTask
from jobworker.engine.intake import Intake
from jobworker.errors import InvalidOption, JobworkerError, StoreUnavailable, UnknownConnection

RUN = "jobworker.run"

# Another worker's config may have the connection, so the task tries a few before it fails.
_HOPS, _HOP_PAUSE = 10, 0.1
_OUTAGE_PAUSE = 5


class _RunTask(OwnTask):
    def apply_async(self, args: Any = None, kwargs: Any = None, *rest: Any, **options: Any) -> Any:
        # Celery would copy the spec into the message's headers, and from there into events.
        shown = {
            name: value for name, value in (kwargs or {}).items() if name in ("connection", "name", "key")
        }
        return super().apply_async(
            args, kwargs, *rest, **{"argsrepr": "()", "kwargsrepr": repr(shown), **options}
        )


def add_run_task(app: Celery, **options: Any) -> None:
    def run(
        task: Any, /, *_passed_down: Any, connection: Any = None, spec: Any = None, **values: Any
    ) -> NoReturn:
        try:
            if not isinstance(connection, str) or spec is None:
                raise InvalidOption(f"{RUN} takes keywords: {RUN}.s(connection=..., spec=...)")
            _store(task, connection, spec, values)
        except StoreUnavailable as error:
            raise task.retry(exc=error, countdown=_OUTAGE_PAUSE) from None
        except JobworkerError as error:
            if isinstance(error, UnknownConnection) and task.request.retries < _HOPS:
                raise task.retry(exc=error, countdown=_HOP_PAUSE) from None
            # The task has no row of its own in Flower, and without a job it would get none.
            task.send_event("task-failed", retry=False, name=RUN, exception=repr(error), traceback="")
            raise
        raise Ignore

    app.task(
        name=RUN,
        base=_RunTask,
        bind=True,
        acks_late=True,
        reject_on_worker_lost=True,
        max_retries=None,
        ignore_result=False,
        track_started=False,
        throws=(JobworkerError,),
        **options,
    )(run)


def _store(task: Any, connection: str, spec: Any, options: dict[str, Any]) -> None:
    request = task.request
    if request.called_directly or request.is_eager:
        raise InvalidOption(f"{RUN} needs a worker to complete it. Send it with delay or apply_async.")
    # Before the job can end, and only once: a late STARTED would overwrite FAILURE.
    state = task.backend.get_state(request.id) if _keeps_results(task) else None
    if state in (states.PENDING, states.RETRY):
        task.update_state(state=states.STARTED)
    engine = task.runtime.engine
    intake = Intake(engine.connections, engine.store)
    intake.submit(connection, spec, options, waiter=new_waiter(task.app, request))
    # Revoked while it waited for a slot, when there was no job to cancel yet.
    if state == states.REVOKED or request.id in worker_state.revoked:
        engine.store.waiters.revoke([request.id])


def _keeps_results(task: Any) -> bool:
    return bool(task.app.conf.result_backend) and not task.request.ignore_result
