"""What a run's tasks gave back: results, causes of failure, and logs."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from jobworker.backends.base import LogPage, Status
from jobworker.backends.databricks.replies import Output, RunDetails, Task
from jobworker.backends.databricks.service import DatabricksService
from jobworker.backends.databricks.states import never_ran, status_of
from jobworker.errors import Refused
from jobworker.job import Json, State
from jobworker.redaction import excerpt, redact

# Each task's output is a call of its own, with a reply of up to 5 MB.
_MOST_RESULTS = 20
_MOST_CAUSES = 3
_LOGS_PER_PAGE = 5
_RESULT_CHARACTERS = 64_000
_HEADLINE_CHARACTERS = 500
_TAIL_CHARACTERS = 2000
_ANCHOR_CHARACTERS = 500
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class LogPosition(NamedTuple):
    """How far one task's log was read."""

    offset: int = 0
    anchor: str = ""
    """The text before `offset`, to find the place again once Databricks drops the log's start."""
    complete: bool = False


def outputs_of(service: DatabricksService, run: RunDetails) -> Json:
    """Notebooks' results by task, and as `result` when there is only one."""
    tasks = [
        task
        for task in _last_attempts(service, run)
        if not task.is_program and status_of(task).state is State.SUCCEEDED
    ]
    tasks.sort(key=lambda task: not task.is_notebook)
    results: dict[str, str] = {}
    incomplete = [task.task_key for task in tasks[_MOST_RESULTS:] if task.is_notebook]
    room = _RESULT_CHARACTERS
    for task in tasks[:_MOST_RESULTS]:
        output = _output_unless_refused(service, task) if room else None
        if output is None:
            incomplete.append(task.task_key)
        elif (notebook := output.notebook_output) and notebook.result is not None:
            result = redact(notebook.result)
            if notebook.truncated or len(result) > room:
                incomplete.append(task.task_key)
            results[task.task_key] = result[:room]
            room -= len(results[task.task_key])
    outputs: Json = {"tasks": results} if results else {}
    if len(results) == 1:
        (outputs["result"],) = results.values()
    if incomplete:
        outputs["incomplete"] = sorted(incomplete)
    return outputs


def cause_of(service: DatabricksService, run: RunDetails, fallback: str) -> str:
    """A line for each of the first tasks that failed, then the tail of the first trace or log."""
    tasks = _last_attempts(service, run)
    failed = [(task, status) for task in tasks if _failed_by_itself(status := status_of(task))]
    failed.sort(key=lambda pair: pair[0].end_time or 0)
    lines, tail = [], ""
    for task, status in failed[:_MOST_CAUSES]:
        output = _output_unless_refused(service, task) or Output()
        error = _plain(output.error or status.message or fallback)
        lines.append(excerpt(f"{task.task_key}: {error}" if len(tasks) > 1 else error, _HEADLINE_CHARACTERS))
        tail = tail or _plain(output.error_trace or output.logs or "")[-_TAIL_CHARACTERS:]
    if len(failed) > _MOST_CAUSES:
        lines.append(f"and {len(failed) - _MOST_CAUSES} more failed tasks")
    return "\n".join([*(lines or [fallback]), tail]).strip()


def logs_of(service: DatabricksService, run: RunDetails, cursor: Mapping[str, LogPosition]) -> LogPage:
    """New lines of every attempt at every task. With several tasks, each line names its own."""
    tasks = [task for task in run.tasks or [_as_task(run)] if not task.is_notebook]
    several = len({task.task_key for task in tasks}) > 1
    positions, calls = dict(cursor), 0
    lines: list[str] = []
    for task in tasks:
        status, position = status_of(task), LogPosition(*positions.get(str(task.run_id), ()))
        if position.complete or status.state is State.STARTING or never_ran(status):
            continue
        if lines and calls >= _LOGS_PER_PAGE:
            break
        calls += 1
        output = _output_unless_refused(service, task) or Output()
        ended = status.state is not None and status.state.ended
        text, positions[str(task.run_id)] = _unread(output, position, ended=ended)
        lines += [f"[{task.task_key}] {line}" if several else line for line in redact(text).splitlines()]
    return LogPage(lines, positions)


def _unread(output: Output, position: LogPosition, *, ended: bool) -> tuple[str, LogPosition]:
    log, start = output.logs or "", position.offset
    if not log[:start].endswith(position.anchor):
        found = log.rfind(position.anchor, 0, start)
        start = 0 if found < 0 else found + len(position.anchor)
    # A running task's last line may be only half written.
    end = len(log) if ended else log.rfind("\n") + 1
    if end <= start:
        return "", position._replace(complete=ended)
    notice = "[Databricks keeps only the end of this log]\n" if output.logs_truncated and start == 0 else ""
    return notice + log[start:end], LogPosition(end, log[max(end - _ANCHOR_CHARACTERS, 0) : end], ended)


def _last_attempts(service: DatabricksService, run: RunDetails) -> list[Task]:
    attempts = sorted(service.all_tasks(run), key=lambda task: (task.attempt_number, task.start_time or 0))
    return list({task.task_key: task for task in attempts}.values()) or [_as_task(run)]


def _as_task(run: RunDetails) -> Task:
    """A run of the older form may list no tasks. It answers for its own output."""
    return Task(run_id=run.run_id, task_key="main", state=run.state, status=run.status)


def _failed_by_itself(status: Status) -> bool:
    return status.state in (State.FAILED, State.TIMED_OUT) and not never_ran(status)


def _output_unless_refused(service: DatabricksService, task: Task) -> Output | None:
    """Some kinds of task have no output to give. That must not hide the others'."""
    try:
        return service.get_output(task.run_id)
    except Refused:
        return None


def _plain(text: str) -> str:
    return redact(_COLOUR.sub("", text)).strip()
