"""What Beast can be asked. The backend uses these calls, and `client.service(...)` offers them."""

import msgspec

from jobworker.backends.beast import log
from jobworker.backends.beast.api import Api, RunId
from jobworker.backends.beast.spec import Socket
from jobworker.errors import Refused, RunMissing, Unavailable
from jobworker.http import Exchange, segment
from jobworker.job import Json


class SubmissionDetails(msgspec.Struct, frozen=True, rename="camel"):
    """How a deployed job runs. What Beast leaves out is `None`."""

    version: str | None = None
    execution_group: str | None = None
    expected_parallelism: int | None = None
    flexible_driver: bool | None = None
    additional_driver_node_tolerations: dict[str, str] | None = None
    max_runtime_hours: int | None = None
    debug_mode: Json | None = None
    submission_mode: str | None = None
    extended_code_mount: bool | None = None
    submission_job_template: str | None = None
    executor_spec_template: str | None = None
    driver_job_retries: int | None = None
    default_arguments: dict[str, str] | None = None
    inputs: list[Socket] | None = None
    outputs: list[Socket] | None = None
    overwrite: bool | None = None


class Deployment(msgspec.Struct, frozen=True, rename="camel"):
    """The configuration that a job is deployed with."""

    root_path: str
    project_name: str
    runnable: str
    submission_details: SubmissionDetails


class BeastService:
    def __init__(self, api: Api) -> None:
        self._api = api

    def runtime_info(self, run_id: str) -> Json:
        """All that Beast holds on a run. It is an error if Beast knows no such run."""
        return self._api.complete(reading_run(self._api, run_id))

    def deployment(self, job_name: str) -> Deployment | None:
        """A job's deployed configuration, if it has one."""
        return self._api.get(f"/job/deployed/{segment(job_name)}", Deployment)

    def runs_tagged(self, tag: str) -> list[str]:
        """The ids of the runs under a tag, ended ones too."""
        return self._api.complete(_reading_tag(self._api, tag))

    def logs(self, run_id: str) -> list[str]:
        """A run's log so far, or the last 32 MiB of a longer one."""
        return list(log.new_lines(self._api, run_id).lines)


def reading_run(api: Api, run_id: str) -> Exchange[Json]:
    info = yield from api.getting(f"/job/requests/{segment(run_id)}", Json)
    if info is None:
        yield from _reading_tag(api, run_id)  # A proxy with no Beast says 404 too, but gives no list here.
        raise RunMissing(f"Beast knows no request {run_id!r}")
    return info


def _reading_tag(api: Api, tag: str) -> Exchange[list[str]]:
    """Only a list tells which runs exist. To take anything else for "none" could start a second one."""
    path = f"/job/requests/tags/{segment(tag)}"
    try:
        ids = yield from api.getting(path, list[RunId])
    except Refused as error:
        raise Unavailable(f"cannot look up the tag {tag!r}: {error}") from None
    if ids is None:
        raise Unavailable(f"cannot look up the tag {tag!r}: the answer was 404. Check the connection's url")
    return list(dict.fromkeys(ids))
