"""Revoke and Terminate. Celery's revoke reaches only the workers that are up, and counts once for an id."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

from jobworker.celery.flower.mirror import served_connections
from jobworker.celery.flower.rows import is_of_a_job
from jobworker.client import Client, Job
from jobworker.errors import JobNotFound, JobworkerError
from jobworker.job import CANNOT_STOP, State
from jobworker.operations.intake import OWN_ID

NO_LOGIN = (
    "Flower's buttons and API work only with a login. Start it with FLOWER_BASIC_AUTH=user:password, "
    "or cancel the job with `jobworker cancel ID`."
)


class Answer(NamedTuple):
    status: HTTPStatus
    message: str

    @property
    def is_unsure(self) -> bool:
        """The store has no such job, or could not be asked."""
        return self.status in (HTTPStatus.NOT_FOUND, HTTPStatus.SERVICE_UNAVAILABLE)


def may_be_a_task(task_id: str, row: Mapping[str, Any] | None, mounted: bool) -> bool:
    """Whether Celery's revoke may have an id that the store lacks. It reaches every namespace's workers."""
    return not is_of_a_job(row) if row else mounted and not OWN_ID.fullmatch(task_id)


def cancel(client: Client, task_id: str) -> Answer:
    """Cancel the job of this id, or the one that this task waits for, and say what came of it."""
    try:
        job = client.get(client.store.waiters.job_of(task_id) or task_id)
        if job.state.ended:
            return Answer(HTTPStatus.CONFLICT, f"Job {job.id} has already ended as {job.outcome}.")
        served = job.connection in served_connections(client)
        return _outcome(job.cancel(), served)
    except JobNotFound:
        return Answer(HTTPStatus.NOT_FOUND, f"The namespace {client.config.namespace} has no job {task_id}.")
    except JobworkerError as error:
        return Answer(HTTPStatus.SERVICE_UNAVAILABLE, f"The cancel may not be stored, so try again: {error}")


def _outcome(job: Job, served: bool) -> Answer:
    if job.state == State.CANCELLED:
        return Answer(HTTPStatus.OK, f"Cancelled job {job.id}.")
    if job.state.ended:
        return Answer(HTTPStatus.CONFLICT, f"Job {job.id} has just ended as {job.state}.")
    if job.stalled_reason == CANNOT_STOP:
        return Answer(HTTPStatus.CONFLICT, f"Job {job.id} will not be retried, but {CANNOT_STOP}.")
    then = "It ends when its run does."
    if not served:
        then = f"No worker is up for {job.connection}, so its run goes on until one is."
    return Answer(HTTPStatus.OK, f"Asked to cancel job {job.id}. {then}")
