"""Commands that submit jobs and look at them."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jobworker.backends.outputs import first_gap
from jobworker.cli.filters import All, check_choice, with_filters
from jobworker.cli.help import examples
from jobworker.cli.ids import get_all, get_one, short
from jobworker.cli.options import (
    ConfigOption,
    Connection,
    JobId,
    JobIds,
    JsonOption,
    connect,
    duration_option,
    parse_duration,
)
from jobworker.cli.submit_options import with_submit_options, with_whole_ids
from jobworker.cli.text import counted, tell
from jobworker.errors import InvalidOption, InvalidSpec, JobworkerError
from jobworker.redaction import printable

if TYPE_CHECKING:
    from jobworker.client import Client, Job
    from jobworker.job import Json
    from jobworker.operations.filters import Filters
    from jobworker.spec.files import Items

commands = typer.Typer()
PANEL = "Jobs"

_MOST_IDS_SHOWN = 5


@commands.command(
    rich_help_panel=PANEL,
    epilog=examples(
        "submit etl nightly.yaml --key nightly-2026-01-31 --retries 2 --wait",
        "submit etl tonight.jsonl --label night=2026-01-31",
        "submit etl nightly.yaml --dry-run",
    ),
)
@with_submit_options
def submit(
    connection: Connection,
    file: Annotated[str, Argument(help="A JSON or YAML spec, JSON Lines, or - for standard input.")],
    options: dict[str, Any],
    lines: Annotated[bool, Option("--lines", help="Read JSON Lines, as for .jsonl and .ndjson.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the request, and store nothing.")] = False,
    wait: Annotated[bool, Option("--wait", help="Wait for the end. Exit 1 unless it succeeded.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Submit a job and print its id. A JSON Lines file submits a job for each line."""
    from jobworker.cli import views
    from jobworker.spec.files import read_items

    many = lines or file.lower().endswith((".jsonl", ".ndjson"))
    if many and options["key"] is not None:
        raise InvalidOption('--key names one job. Give each line its own: {"key": ..., "spec": ...}')
    if dry_run and wait:
        raise InvalidOption("--dry-run stores no job to wait for. Leave out --wait")
    with connect(config) as client:
        if dry_run:
            if many:
                requests = _preview_lines(client, connection, read_items(file), options)
                for number, request in enumerate(requests, 1):
                    views.show_request(request, place=f"job {number}: ")
            else:
                request = client.preview(connection, _read_spec(file), **options).as_dict()
                views.show_request(request, indent=None if as_json else 2)
            tell("Nothing was stored or sent.")
            return
        options = with_whole_ids(client, options)
        if many:
            jobs = _submit_lines(client, connection, read_items(file), options)
        else:
            jobs = [client.submit(connection, _read_spec(file), **options)]
        if not as_json:
            print(*(job.id for job in jobs), sep="\n")
        if wait:
            _follow(client, jobs, timeout=None)
        if as_json:
            views.show_json(jobs)
    if wait:
        _exit_by_outcome(jobs)


def _read_spec(file: str) -> "Json":
    from jobworker.spec.files import read_spec

    spec = read_spec(file)
    steps = spec.get("steps")
    first = next(iter(steps.values()), None) if isinstance(steps, dict) else None
    if isinstance(first, dict) and first.keys() >= {"connection", "spec"}:
        raise InvalidSpec(f"this is a workflow. Run `jobworker workflow submit {shlex.quote(file)}`")
    return spec


@commands.command(rich_help_panel=PANEL, epilog=examples("status 303a8ec2", "status 303a8ec2 --json"))
def status(job_id: JobId, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show one job, with its attempts and its timeline."""
    from jobworker.cli import views

    with connect(config) as client:
        job = get_one(client, job_id)
        if as_json:
            views.show_json([job])
            return
        views.show_status(job)
        try:
            views.show_nodes(job.nodes())
        except JobworkerError as error:
            tell(f"note: the service could not be asked for the run's nodes: {error}")


@commands.command(
    "list",
    rich_help_panel=PANEL,
    epilog=examples("list --state failed --ended-since 12h", "list --label team=data --limit 0 --json"),
)
@with_filters
def list_jobs(
    filters: "Filters",
    limit: Annotated[int, Option(min=0, help="The most jobs to show, or 0 for all.")] = 100,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List jobs, newest first."""
    from jobworker.cli import views

    with connect(config) as client:
        jobs = client.list(**filters, limit=limit + 1 if limit else None)
        shown = jobs[: limit or None]
        if as_json:
            views.show_json(shown)
        elif sys.stdout.isatty():
            from jobworker.cli.tables import show_table

            show_table(shown)
        else:
            views.show_list(shown)
    if len(jobs) > len(shown):
        tell(f"These are the newest {limit}. Pass --limit 0 for all.")


@commands.command(
    rich_help_panel=PANEL, epilog=examples("wait 303a8ec2 --timeout 2h", "wait --label night=2026-01-31")
)
@with_filters
def wait(
    *,
    job_ids: JobIds = None,
    filters: "Filters",
    everything: All = False,
    timeout: Annotated[str | None, duration_option("Stop waiting after this long. The jobs go on.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Wait for jobs to end. Exit 1 unless all succeeded."""
    from jobworker.cli import views

    seconds = parse_duration("--timeout", timeout)
    check_choice(job_ids, filters, everything)
    with connect(config) as client:
        jobs = get_all(client, job_ids) if job_ids else client.list(**filters, limit=None)[::-1]
        if not jobs:
            raise InvalidOption("no job matches. Check the filters with `jobworker list`")
        _follow(client, jobs, seconds)
        # On one screen, the table has said it all.
        if as_json or not (sys.stdout.isatty() and sys.stderr.isatty()):
            views.show_states(jobs, as_json=as_json)
    _exit_by_outcome(jobs)


@commands.command(
    rich_help_panel=PANEL, epilog=examples("logs 303a8ec2 --follow", "logs 303a8ec2 --attempt 1")
)
def logs(
    job_id: JobId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job ends.")] = False,
    attempt: Annotated[
        int | None, Option(metavar="N", help="The log of this attempt alone. The first is 1.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Print the log of a job's latest run."""
    with connect(config) as client:
        job, line = get_one(client, job_id), None
        with _going_on([job]):
            for line in job.logs(follow=follow, attempt=attempt):
                print(printable(line))
        if line is None:
            ran = any(each.remote_id for each in job.attempts() if attempt in (None, each.number))
            tell("The service has no log for this run." if ran else "There is no run, and so no log.")


@commands.command(rich_help_panel=PANEL, epilog=examples("outputs 303a8ec2"))
def outputs(
    job_id: JobId,
    as_json: Annotated[bool, Option("--json", help="Print them on one line.")] = False,
    config: ConfigOption = None,
) -> None:
    """Print a job's outputs as JSON. Exit 1 if one is unavailable."""
    with connect(config) as client:
        job = get_one(client, job_id)
        values = job.outputs()
    print(json.dumps(values, indent=None if as_json else 2))
    if gap := first_gap(values):
        tell(f"The job's {gap}")
        raise typer.Exit(1)
    if job.state != "succeeded":
        tell(f"The job's state is {job.outcome}.")


def _submit_lines(client: "Client", connection: str, items: "Items", options: "Json") -> list["Job"]:
    tell(f"Checking and storing {counted(len(items))}.")
    try:
        with items.errors_by_line():
            return client.submit_many(connection, items, **options)
    except KeyboardInterrupt:
        tell("Interrupted. Any jobs that were stored go on: see `jobworker list` before you submit again.")
        raise


def _preview_lines(client: "Client", connection: str, items: "Items", options: "Json") -> list["Json"]:
    from jobworker.operations.intake import has_own_options, item_options
    from jobworker.spec.options import read_options

    requests = []
    with items.errors_by_line():
        for place, item in enumerate(items):
            wraps = has_own_options(item)
            spec, given = (item["spec"], item_options(item, options)) if wraps else (item, options)
            try:
                read_options(given)  # as keywords, a line's "connection" would collide
                requests.append(client.preview(connection, spec, **given).as_dict())
            except (InvalidSpec, InvalidOption) as error:
                raise type(error)(f"item {place}: {error}") from None
    return requests


def _follow(client: "Client", jobs: list["Job"], timeout: float | None) -> None:
    from jobworker.cli.progress import Board

    with _going_on(jobs), Board(sys.stderr, jobs) as board:
        for job in client.watch(jobs, timeout=timeout):
            board.update(job)


@contextmanager
def _going_on(jobs: list["Job"]) -> Iterator[None]:
    """Says on Ctrl-C what has become of the jobs."""
    try:
        yield
    except KeyboardInterrupt:
        if ids := [shlex.quote(short(job.id)) for job in jobs if not job.state.ended]:
            going = "The job goes on" if len(ids) == 1 else f"{len(ids)} jobs go on"
            again = f"wait {' '.join(ids)}" if len(ids) <= _MOST_IDS_SHOWN else "top"
            tell(f"{going}: nothing was cancelled. To follow again: jobworker {again}")
        raise


def _exit_by_outcome(jobs: list["Job"]) -> None:
    if any(job.outcome not in ("succeeded", "skipped") for job in jobs):
        raise typer.Exit(1)
