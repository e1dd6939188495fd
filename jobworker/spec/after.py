"""The option `after`: the jobs that a job waits for."""

from collections.abc import Iterable, Mapping
from typing import Any

MAX_AFTER = 20_000


def ids_by_name(given: Any) -> dict[str, str]:
    """A job that is given without a name goes by its id."""
    jobs = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    if isinstance(jobs, Mapping):
        named = {name: _id_of(job) for name, job in jobs.items()}
    else:
        named = {job_id: job_id for job_id in map(_id_of, jobs)}
    if len(named) > MAX_AFTER:
        raise ValueError(f"has over {MAX_AFTER:,} jobs. Wait for them in groups, with a small job after each")
    return named


def _id_of(job: Any) -> str:
    job_id = getattr(job, "id", job)
    if not isinstance(job_id, str) or not 0 < len(job_id) <= 500:
        raise ValueError(
            "must be a job, a workflow or the id of one, a list of them, or a mapping from a name to one"
        )
    return job_id
