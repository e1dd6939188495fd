"""When a job has ended, sends its `on_end`, and completes its `jobworker.run` tasks as Celery would have."""

import json
import logging
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from celery import signals, states
from celery.exceptions import TaskRevokedError
from kombu.exceptions import EncodeError
from kombu.utils import json as kombu_json
from kombu.utils.functional import maybe_list

from jobworker.backends.outputs import whole
from jobworker.celery.broker.destinations import RUN, as_signature, learn_queues
from jobworker.celery.compat.requests import (
    decode_request,
    encode_request,
    new_request,
    renew_results,
    result_lifetimes,
    with_errbacks,
)
from jobworker.celery.errbacks import forwarding_backend, send_errbacks
from jobworker.engine.turn import INTERRUPTIONS, Turn
from jobworker.errors import InvalidOption, JobFailed, OutputsUnavailable
from jobworker.job import Json, Record, State
from jobworker.sinks.workflow_event import workflow_event_data
from jobworker.store import Store
from jobworker.store.jobs import NewWaiter
from jobworker.store.scripts import milliseconds
from jobworker.store.snapshot import Snapshot
from jobworker.store.waiters import Waiter
from jobworker.tracing import received_headers, resuming, trace_headers

log = logging.getLogger(__name__)

# These errors come from the signature itself, so a later try would fail too.
_UNSENDABLE = (TypeError, ValueError, KeyError, EncodeError, InvalidOption)
_RETRY_PAUSE = 5.0
_A_DAY = 86400.0


def new_waiter(app: Any, request: Any) -> NewWaiter:
    # Links get their ids now, so that one which is sent twice can be recognised as a repeat.
    links = [_frozen(app, link) for link in request.callbacks or ()]
    text = encode_request(request, callbacks=links, trace_headers=trace_headers())
    return NewWaiter(request.id, text, milliseconds(_renewal_period(app)))


@signals.before_task_publish.connect
def _pass_trace_on(headers: Json, **_: Any) -> None:
    """A worker that is not instrumented must not break the trace between two that are."""
    for name, value in received_headers().items():
        headers.setdefault(name, value)


def drop_wrong_links(request: Any) -> None:
    """`send_task` checks no link or errback, and a wrong one would keep its task from ever completing."""
    request.callbacks = list(_signatures(request.id, "link", request.callbacks))
    request.errbacks = list(_signatures(request.id, "link_error", request.errbacks))


def _signatures(task_id: str, option: str, given: Any) -> Iterator[Any]:
    for each in maybe_list(given) or ():
        try:
            yield as_signature(each)
        except InvalidOption as error:
            log.error("task %s goes on without one %s: %s", task_id, option, error)


def learn_queues_of(app: Any, request: Any) -> None:
    followers = {"link": request.callbacks, "link_error": request.errbacks}
    learn_queues(app, {**followers, "chain": request.chain, "chord": request.chord})


class WaiterCompleter:
    """Takes the turns of the lane that completes waiters. Its stored name is `resume`."""

    def __init__(self, app: Any, store: Store) -> None:
        self._app, self._store = app, store

    def run(self, turn: Turn) -> None:
        try:
            # Waiters are claimed one at a time, so that other turns can take those behind a slow one.
            while turn.may_claim and (waiters := self._store.waiters.claim(turn.lease, limit=1)):
                self._serve(turn, waiters[0])
        except INTERRUPTIONS:
            pass

    def close(self) -> None:
        """It has nothing to close."""

    def _serve(self, turn: Turn, waiter: Waiter) -> None:
        waiters = self._store.waiters
        try:
            if waiter.is_on_end and waiter.record:
                with resuming({"traceparent": parent} if (parent := waiter.record.traceparent) else {}):
                    self._complete(turn, waiter, [partial(self._send_on_end, waiter, waiter.record)])
                return
            request = decode_request(waiter.request)
            if waiter.record:
                with resuming(request.get("trace_headers") or {}):
                    self._complete(turn, waiter, self._stages(request, waiter, waiter.record))
                return
            # Else a chord none of whose parts ends within `result_expires` would hang.
            renew_results(self._app.backend, request)
            waiters.postpone(turn.lease, waiter.task, _renewal_period(self._app))
        except INTERRUPTIONS:
            raise
        except Exception:
            log.exception("task %s could not be completed, and is tried again", waiter.task)
            waiters.postpone(turn.lease, waiter.task, _RETRY_PAUSE, failed=True)

    def _send_on_end(self, waiter: Waiter, job: Record) -> None:
        if not waiter.on_end:
            return
        # After Redis is restored from a backup, two endings can have one name. Their times differ.
        task_id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{waiter.task}:{job.ended_at}"))
        try:
            given = {name: value for name, value in kombu_json.loads(waiter.on_end).items() if value}
            signature = {"args": (), "kwargs": {}, "options": {}, **given}
            learn_queues(self._app, {"link": signature})
            self._app.signature(signature).apply_async(
                (_as_json(waiter, job),), task_id=task_id, argsrepr=_argsrepr(job), add_to_parent=False
            )
        except _UNSENDABLE as error:
            log.error("job %s: its on_end cannot be sent: %r", job.id, error)

    def _complete(self, turn: Turn, waiter: Waiter, stages: list[Callable[[], object]]) -> None:
        """Take the stages that are not yet done, and record each, so that a crash repeats at most one."""
        for done, stage in enumerate(stages[waiter.stage :], waiter.stage + 1):
            turn.begin_call()
            stage()
            if done < len(stages):
                turn.insist(partial(self._note_stage, turn, waiter.task, done))
        turn.insist(lambda: self._store.waiters.finish(turn.lease, waiter.task))

    def _note_stage(self, turn: Turn, task: str, done: int) -> None:
        if not self._store.waiters.note_stage(turn.lease, task, done):
            turn.halt()

    def _stages(self, request: Any, waiter: Waiter, job: Record) -> list[Callable[[], object]]:
        drop_wrong_links(request)  # An older worker may have stored one.
        learn_queues_of(self._app, request)
        backend = forwarding_backend(self._app)
        value = _as_json(waiter, job)
        if cause := _failure_of(job, value["outputs"], request):
            # mark_as_revoked would leave the rest of a chain pending for ever.
            state = states.REVOKED if job.state == State.CANCELLED else states.FAILURE
            fail = partial(backend.mark_as_failure, request.id, cause, request=request, state=state)
            errbacks = [with_errbacks(request, [each]) for each in request.errbacks or () if not job.skipped]
            return [
                partial(fail, call_errbacks=False),
                *(partial(self._send_errback, each, cause, job) for each in errbacks),
            ]

        lineage = {"parent_id": request.id, "root_id": request.root_id or request.id}

        def send(signature: Any, **options: Any) -> None:
            following = self._app.signature(signature)
            try:
                following.apply_async((value,), argsrepr=_argsrepr(job), **lineage, **options)
            except _UNSENDABLE as error:
                log.error("job %s: the task that follows it cannot be sent: %s", job.id, error)
                task_id = following.freeze().id
                group = following.options.get("group_id")
                unsent = new_request(**{**following.options, **options, "id": task_id, "group": group})
                backend.mark_as_failure(task_id, error, request=unsent)

        stages: list[Callable[[], object]] = [partial(send, link) for link in request.callbacks or ()]
        if request.chain:
            stages.append(partial(send, request.chain[-1], chain=request.chain[:-1]))
        return [*stages, partial(backend.mark_as_done, request.id, value, request=request)]

    def _send_errback(self, request: Any, cause: Exception, job: Record) -> None:
        try:
            send_errbacks(self._app, request, cause, job=job)
        except _UNSENDABLE as error:
            log.error("job %s: an errback cannot be sent: %r", job.id, error)


def _failure_of(job: Record, outputs: Json, request: Any) -> Exception | None:
    if job.state == State.CANCELLED:
        cause = f"was skipped: {job.error}" if job.skipped else job.error
        revoked: Exception = TaskRevokedError(f"job {job.id}: {cause}")
        return revoked
    if job.state != State.SUCCEEDED:
        return JobFailed.of(job)
    try:
        whole(outputs, job.id)
    except OutputsUnavailable as error:
        return error if _result_is_used(request) else None
    return None


def _result_is_used(request: Any) -> bool:
    """It is not if tasks follow and all ignore it, as an immutable signature and `jobworker.run` do."""
    followers = [*request.callbacks, *(request.chain or [])[-1:], *filter(None, [request.chord])]
    return not followers or not all(each.get("immutable") or each.get("task") == RUN for each in followers)


def _argsrepr(job: Record) -> str:
    """Flower would show the arguments, and with them the spec."""
    return f"(<{job.about} {job.id}>,)"


def _as_json(waiter: Waiter, job: Record) -> dict[str, Any]:
    if job.about == "workflow":
        return {**json.loads(waiter.spec), **workflow_event_data(job)}
    return {**Snapshot(job, {}).as_dict(json.loads(waiter.spec)), "outputs": waiter.decoded_outputs}


def _frozen(app: Any, link: Any) -> Any:
    signature = app.signature(link)
    signature.freeze()
    return signature


def _renewal_period(app: Any) -> float:
    """It is well within the shortest lifetime, so that a late renewal loses nothing."""
    return min([*result_lifetimes(app.backend), _A_DAY]) / 4
