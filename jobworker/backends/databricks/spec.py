"""From a spec to the request that creates its run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from jobworker.backends.databricks.settings import DatabricksSettings
from jobworker.backends.databricks.templates import Templates
from jobworker.errors import InvalidSpec, suggest
from jobworker.job import Json
from jobworker.spec.params import as_text

ADDITIONS_KEY = "jobworker"

Scalar = str | int | float | bool
Text = Annotated[str, Meta(min_length=1)]
# Databricks takes a number as text too, and Airflow writes every number so.
_DIGITS = r"^[0-9]+\Z"
Digits = Annotated[str, Meta(pattern=_DIGITS)]
# Where an exported job and a bundle's file keep what a spec has at its top.
_WRAPPERS = {"settings": "settings", "resources": "resources.jobs.NAME"}


class Additions(Struct):
    """What a spec may hold under "jobworker". Databricks never sees it."""

    token: Text | None = None
    inputs: Json = field(default_factory=dict)
    output_prefix: Text | None = None
    image: Text | None = None
    conf: dict[str, Scalar] | None = None
    entry_file: Text | None = None
    arguments: list[Scalar] | None = None

    @property
    def shape_a_task(self) -> bool:
        return (self.image, self.conf, self.entry_file, self.arguments) != (None, None, None, None)


class _Compute(Struct, kw_only=True):
    new_cluster: Json | None = None
    existing_cluster_id: Text | None = None


class _Task(_Compute, kw_only=True):
    task_key: Text


class _Body(_Compute, kw_only=True):
    """The fields that are checked. Any other is Databricks' to judge."""

    job_id: Annotated[int, Meta(gt=0)] | Digits | None = None
    job_parameters: Json | None = None
    run_name: str | None = None
    tasks: list[_Task] | None = None
    timeout_seconds: Annotated[int, Meta(ge=0)] | Digits | None = None
    jobworker: Additions | None = None


@dataclass(frozen=True, slots=True)
class CreateRequest:
    body: Json
    saved_job_id: int | str | None
    token_name: str | None
    output_prefix: str | None


def spark_python_job(
    run: Mapping[str, Any],
    *,
    image: str | None = None,
    conf: Mapping[str, Scalar] | None = None,
    entry_file: str | None = None,
    arguments: Sequence[Scalar] = (),
    inputs: Mapping[str, Any] | None = None,
    output_prefix: str | None = None,
    token: str | None = None,
) -> Json:
    """A spec that runs a Python file on Spark.

    `run` holds Databricks' own settings, such as `new_cluster`. `arguments` may refer to
    `${inputs.NAME}`, `${output_prefix}`, `${job_id}` and `${attempt}`. `token` is the name of one of
    the connection's `tokens`, never a token's value.
    """
    if isinstance(arguments, str):
        raise InvalidSpec('arguments must be a list, such as ["--day", "${inputs.day}"]')
    additions = {
        "image": image,
        "conf": None if conf is None else dict(conf),
        "entry_file": entry_file,
        "arguments": list(arguments),
        "inputs": None if inputs is None else dict(inputs),
        "output_prefix": output_prefix,
        "token": token,
    }
    return {**run, ADDITIONS_KEY: {key: value for key, value in additions.items() if value is not None}}


def create_request(spec: Json, settings: DatabricksSettings, job_id: str, attempt: int) -> CreateRequest:
    """Check a spec and expand its additions, or raise `InvalidSpec`. The spec is not changed."""
    known = _read(spec)
    additions = known.jobworker or Additions()
    if additions.token is not None and additions.token not in settings.tokens:
        # What was given is not quoted, since it may be a token's value.
        names = ", ".join(sorted(settings.tokens)) or "none"
        raise InvalidSpec(f"jobworker.token must name one of the connection's tokens. It lists: {names}")

    templates = Templates(job_id, attempt, additions.inputs)
    if additions.output_prefix is not None:
        prefix = templates.fill(additions.output_prefix, "jobworker.output_prefix")
        templates.values["output_prefix"] = prefix

    body = {key: value for key, value in spec.items() if key != ADDITIONS_KEY}
    if additions.shape_a_task:
        if known.job_id is not None or len(known.tasks or ()) > 1:
            raise InvalidSpec(
                "jobworker's image, conf, entry_file and arguments shape a one-time run of one task. "
                "Remove those keys, or remove job_id and any other tasks"
            )
        if known.tasks:
            body["tasks"] = [_spark_python_task(body["tasks"][0], additions, settings, templates)]
        else:
            body = _spark_python_task(body, additions, settings, templates)
    _check_work(body, known)
    return CreateRequest(body, known.job_id, additions.token, templates.values.get("output_prefix"))


def _read(spec: Json) -> _Body:
    try:
        known = msgspec.convert(spec, _Body)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        if repr(_DIGITS) in problem:
            problem = "Expected a whole number. Text may hold only its digits"
        raise InvalidSpec(f"{place.rstrip('`') or 'the spec'}: {problem}") from None
    if "idempotency_token" in spec:
        raise InvalidSpec(
            "idempotency_token: jobworker sets its own for each attempt. Remove it, and submit with key "
            "to guard against submitting twice"
        )
    for key in spec.get(ADDITIONS_KEY) or ():
        if key not in Additions.__struct_fields__:
            raise InvalidSpec(f"jobworker: unknown key {key!r}. {suggest(key, Additions.__struct_fields__)}")
    return known


def _spark_python_task(
    task: Json, additions: Additions, settings: DatabricksSettings, templates: Templates
) -> Json:
    if work := _work_in(task):
        raise InvalidSpec(
            f"{work}: jobworker's image, conf, entry_file and arguments make a spark_python_task of their "
            "own. Remove one or the other"
        )
    if not any(task.get(key) for key in ("new_cluster", "existing_cluster_id", "environment_key")):
        raise InvalidSpec("a Spark Python job needs new_cluster, existing_cluster_id or environment_key")
    if not (entry_file := additions.entry_file or settings.entry_file):
        raise InvalidSpec("jobworker.entry_file is required, since the connection has no entry_file")
    parameters = [
        templates.fill(as_text(argument), f"jobworker.arguments[{index}]")
        for index, argument in enumerate(additions.arguments or ())
    ]
    shaped = {**task, "spark_python_task": {"python_file": entry_file, "parameters": parameters}}
    if task.get("new_cluster"):
        cluster = shaped["new_cluster"] = dict(task["new_cluster"])
        docker_image = cluster.get("docker_image") or {}
        if additions.image and isinstance(docker_image, dict) and not docker_image.get("url"):
            cluster["docker_image"] = docker_image | {"url": additions.image}
        if additions.conf and not cluster.get("spark_conf"):
            cluster["spark_conf"] = {key: as_text(value) for key, value in additions.conf.items()}
    return shaped


def _check_work(body: Json, known: _Body) -> None:
    if known.job_id is not None:
        if extra := "tasks" if known.tasks else _work_in(body):
            raise InvalidSpec(f"job_id runs a saved job, which has its own tasks. Remove job_id or {extra}")
    elif known.tasks:
        if len({task.task_key for task in known.tasks}) < len(known.tasks):
            ((key, count),) = Counter(task.task_key for task in known.tasks).most_common(1)
            raise InvalidSpec(f"tasks: {count} tasks have the task_key {key!r}. Give each its own")
        for index, task in enumerate(body["tasks"]):
            if not _work_in(task):
                raise InvalidSpec(
                    f"tasks[{index}] has nothing to run. Give it an object such as notebook_task or "
                    "spark_python_task"
                )
    elif not _work_in(body):
        wrapper = next((place for key, place in _WRAPPERS.items() if key in body), None)
        remedy = f"Submit only what is under {wrapper}" if wrapper else "Give tasks"
        raise InvalidSpec(f"the spec has nothing to run. {remedy}, or job_id for a saved job")


def _work_in(task: Json) -> str | None:
    """The key that says what a task runs. Databricks keeps adding kinds, all named alike."""
    return next((key for key in task if key.endswith("_task") and isinstance(task[key], dict)), None)
