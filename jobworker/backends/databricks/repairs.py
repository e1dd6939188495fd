"""Runs a run's failed tasks again.

The call takes no token, so repairs are told apart by their place in the run's history. An attempt's handle
says under `repairs` how many the run has had, its own included. Any later one belongs to the next attempt.
"""

from dataclasses import replace

from jobworker.backends.base import Run, Status
from jobworker.backends.databricks.replies import HistoryItem, RunDetails
from jobworker.backends.databricks.states import NOTHING_FAILED, status_of
from jobworker.errors import Refused, Unavailable
from jobworker.job import Json, State

# A repair takes these as `run-now` does. They are sent again, so that a saved job's defaults do not apply.
_PARAMETERS = (
    *("job_parameters", "notebook_params", "python_params", "python_named_params", "jar_params"),
    *("spark_submit_params", "sql_params", "dbt_commands", "pipeline_params"),
    *("performance_target", "duration_target"),
)


def later_repair(run: Run, details: RunDetails) -> Run | None:
    """The run as repaired since this attempt, or `None` if it is ready for a repair."""
    if repairs := _repairs(details)[run.handle.get("repairs", 0) :]:
        return after_repair(run, repairs[-1].id, len(repairs))
    status = status_of(details)
    if not (status.state and status.state.ended):
        raise Unavailable(f"run {run.id} reads as {status.word}, and only an ended run can be repaired")
    if status.word in NOTHING_FAILED:
        raise Refused(f"run {run.id} ended as {status.word}, so it has no failed task")
    return None


def repair_body(run: Run, spec: Json) -> Json:
    body = {"run_id": int(run.id), "rerun_all_failed_tasks": True, "rerun_dependent_tasks": True}
    # Databricks wants the latest repair named, so it refuses a copy of this call that comes late.
    latest = {"latest_repair_id": run.handle["repair_id"]} if run.handle.get("repair_id") else {}
    return body | latest | {key: spec[key] for key in _PARAMETERS if key in spec and "job_id" in spec}


def after_repair(run: Run, repair_id: int | None, added: int = 1) -> Run:
    repairs = run.handle.get("repairs", 0) + added
    return replace(run, handle=run.handle | {"repairs": repairs, "repair_id": repair_id})


def unless_outdated(status: Status, run: Run, details: RunDetails) -> Status:
    """Just after a repair was accepted, a run may still show the ending that came before it."""
    repairs = _repairs(details)
    if not (status.state and status.state.ended):
        return status
    if len(repairs) >= run.handle["repairs"] and _includes(details, repairs[-1]):
        return status
    return Status(
        State.STARTING,
        "REPAIR_PENDING",
        "the repair was accepted, but Databricks does not show it yet",
        status.url,
    )


def _includes(details: RunDetails, repair: HistoryItem) -> bool:
    """Whether the run's ending is this repair's."""
    own = status_of(repair).state
    if own and not own.ended:
        return False
    return own == status_of(details).state or (details.end_time or 0) >= (repair.start_time or 0)


def _repairs(details: RunDetails) -> list[HistoryItem]:
    repairs = (item for item in details.repair_history if item.type == "REPAIR")
    return sorted(repairs, key=lambda item: item.start_time or float("inf"))
