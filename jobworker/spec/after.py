"""The option `after`: the jobs that a job waits for."""

from collections.abc import Iterable, Mapping
from typing import Any

MAX_AFTER = 20_000


def ids_by_name(given: Any) -> dict[str, str]:
    """A job that is given without a name goes by its id."""
    jobs = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    pairs = list(jobs.items()) if isinstance(jobs, Mapping) else [(_id_of(job), job) for job in jobs]
    ids = {_id_of(job) for _, job in pairs}
    # A step stands for its items, which `workflow.jobs` has too.
    named = {name: _id_of(job) for name, job in pairs if getattr(job, "item_of", None) not in ids}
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
