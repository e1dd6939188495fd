"""The API's routes for many jobs at once."""

from pydantic import BaseModel, Field

from jobworker.web.api.models import Arguments
from jobworker.web.api.routing import new_router
from jobworker.web.bulk import MOST_JOBS, Outcome
from jobworker.web.guard import API
from jobworker.web.parameters import Allowed

router = new_router(f"{API}/jobs", "jobs")


class CancelMany(Arguments):
    ids: list[str] = Field(max_length=MOST_JOBS)
    seen: dict[str, int] = Field({})
    """By id, the `sequence` at which you decided. A job that has been run again since is skipped."""
    dry_run: bool = False


class RetryMany(CancelMany):
    downstream: bool = True
    """Run the jobs that ran after them again too."""


class Skipped(BaseModel):
    id: str
    reason: str


class BulkResult(BaseModel):
    jobs: list[str] = Field(description="The ids of those that were acted on.")
    skipped: list[Skipped]
    downstream: list[str] = Field(description="The ids of the other jobs that run again with them.")
    dependents: list[str] = Field(
        description="In a dry run, those of the jobs that may end or come back too."
    )


@router.post("/cancel")
async def cancel_jobs(allowed: Allowed, body: CancelMany) -> BulkResult:
    """Ask these jobs to stop. One that cannot be is named in `skipped`, and stops no other."""
    return _result(await allowed.do_many("cancel", body.ids, body.seen, dry_run=body.dry_run))


@router.post("/retry")
async def retry_jobs(allowed: Allowed, body: RetryMany) -> BulkResult:
    """Queue these ended jobs again. One that cannot be is named in `skipped`, and stops no other."""
    return _result(
        await allowed.do_many("retry", body.ids, body.seen, dry_run=body.dry_run, downstream=body.downstream)
    )


def _result(outcome: Outcome) -> BulkResult:
    return BulkResult(
        jobs=[job.id for job in outcome.jobs],
        skipped=[Skipped(id=job_id, reason=reason) for job_id, reason in outcome.skipped.items()],
        downstream=[job.id for job in outcome.downstream],
        dependents=[job.id for job in outcome.dependents],
    )
