"""Commands that change jobs: by id, or by filter after a confirmation."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from jobworker.cli.filters import All, check_choice, with_filters
from jobworker.cli.help import examples
from jobworker.cli.ids import get_all, get_one
from jobworker.cli.options import (
    ConfigOption,
    Connection,
    JobId,
    JobIds,
    JsonOption,
    connect,
    see_cancels_through,
)
from jobworker.cli.text import counted, one_line, tell
from jobworker.errors import InvalidOption, WrongState

if TYPE_CHECKING:
    from jobworker.client import Client, Job
    from jobworker.operations.filters import Filters
    from jobworker.operations.verbs.bulk import BulkResult

commands = typer.Typer()

DryRun = Annotated[bool, Option("--dry-run", help="Show the jobs, and change nothing.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]

_PREVIEW = 20

_Verb = Literal["cancel", "retry", "repair"]


@commands.command(
    rich_help_panel="Jobs",
    epilog=examples("cancel 303a8ec2", "cancel --connection etl --state queued --dry-run"),
)
@with_filters
def cancel(
    *,
    job_ids: JobIds = None,
    filters: "Filters",
    everything: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Cancel jobs. A job that has a run ends when that run does."""
    from jobworker.cli import views

    check_choice(job_ids, filters, everything)
    with connect(config) as client:
        if job_ids:
            jobs = get_all(client, job_ids)
            client.cancel_many(jobs, dry_run=dry_run)
        else:
            jobs = _by_filter(client, "cancel", filters, dry_run=dry_run, yes=yes)
        if not dry_run:
            see_cancels_through(client, jobs)
        views.show_states(jobs, as_json=as_json)


@commands.command(
    rich_help_panel="Jobs",
    epilog=examples("retry --state failed --ended-since 12h", "retry 303a8ec2 --spec mended.yaml"),
)
@with_filters
def retry(
    *,
    job_ids: JobIds = None,
    spec: Annotated[
        str | None, Option(metavar="FILE", help="A corrected spec for one job, or - for standard input.")
    ] = None,
    repair: Annotated[bool, Option("--repair", help="Run only the failed parts again.")] = False,
    only: Annotated[bool, Option("--only", help="Do not run again what ran after them.")] = False,
    filters: "Filters",
    everything: All = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Run ended jobs again, and what ran after them. Filters skip succeeded jobs, unless --state says."""
    from jobworker.cli import views
    from jobworker.spec.files import read_spec

    if spec is not None and len(job_ids or ()) != 1:
        raise InvalidOption("--spec corrects one job. Give exactly one id")
    if repair and spec is not None:
        raise InvalidOption("--repair goes on with the last run, so it takes no --spec. Leave one out")
    check_choice(job_ids, filters, everything)
    with connect(config) as client:
        if job_ids:
            jobs = get_all(client, job_ids)
            if refusals := [job.why_no_retry for job in jobs if job.why_no_retry]:
                raise WrongState("\n".join([*refusals, "Nothing was changed."]))
            _warn_of_live_runs([job for job in jobs if job.run_may_be_alive])
            corrected = None if spec is None else read_spec(spec)
            _name_downstream(client.retry_many(jobs, dry_run=True, downstream=not only), dry_run=dry_run)
            if corrected is not None and not dry_run:
                jobs[0].retry(corrected, downstream=not only)
            elif repair and not dry_run:
                _one_by_one(jobs, repair=True, only=only)
            else:
                skipped = client.retry_many(jobs, dry_run=dry_run, downstream=not only).skipped
                _note_changed([job for job in skipped if not job.is_blocked])
                # Each says why it is refused.
                _one_by_one([job for job in skipped if job.is_blocked], only=only)
        else:
            verb: _Verb = "repair" if repair else "retry"
            jobs = _by_filter(client, verb, filters, dry_run=dry_run, yes=yes, only=only)
        views.show_states(jobs, as_json=as_json)


@commands.command(rich_help_panel="Jobs", epilog=examples("approve 303a8ec2"))
def approve(
    job_id: JobId,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Let a job go on that waits for an answer."""
    _answer("approve", job_id, config, dry_run=dry_run, yes=yes, as_json=as_json)


@commands.command(rich_help_panel="Jobs", epilog=examples("reject 303a8ec2"))
def reject(
    job_id: JobId,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Cancel a job that waits for an answer, and the jobs that need it."""
    _answer("reject", job_id, config, dry_run=dry_run, yes=yes, as_json=as_json)


@commands.command(
    rich_help_panel="Jobs",
    epilog=examples("mark-succeeded 303a8ec2", "mark-succeeded 303a8ec2 --outputs result.json"),
)
def mark_succeeded(
    job_id: JobId,
    outputs: Annotated[
        str | None, Option(metavar="FILE", help="Its outputs as JSON or YAML, or - for standard input.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Also if its last run was not seen to end.")] = False,
    dry_run: DryRun = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """End a failed or waiting job well, with no run, so that the jobs after it go on."""
    from jobworker.cli import views
    from jobworker.spec.files import Kind, read_file

    kind = Kind("file of outputs", 'outputs are one object of keys and values, such as {"rows": 42}')
    given = None if outputs is None else read_file(outputs, dict, kind)
    with connect(config) as client:
        job = get_one(client, job_id)
        job._check_mark(force)
        if job.state.ended and (again := job.downstream()):
            tell(f"This also runs {counted(len(again))} downstream again:")
            _preview(again)
        if dry_run:
            tell("Would mark it as succeeded. Nothing was changed.")
        views.show_states([job if dry_run else job.mark_succeeded(given, force=force)], as_json=as_json)


@commands.command(rich_help_panel="Incidents", epilog=examples("abandon 303a8ec2"))
def abandon(
    job_id: JobId, yes: Yes = False, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Give up on a job: fail it without stopping its run. It then no longer counts towards max_active."""
    from jobworker.cli import views

    with connect(config) as client:
        job = get_one(client, job_id)
        if asks := sys.stdin.isatty() and not yes and not job.state.ended:
            _preview([job])
            _confirm("Its run, if it has one, is not stopped and no longer followed. Abandon the job?")
        views.show_states([job.abandon(seen=job.sequence if asks else None)], as_json=as_json)


@commands.command(
    rich_help_panel="Incidents", epilog=examples("attach etl 8812345", "attach etl 8812345 --job 303a8ec2")
)
def attach(
    connection: Connection,
    remote_id: Annotated[str, Argument(help="The service's id for the run.")],
    job_id: Annotated[
        str | None,
        Option("--job", metavar="ID", help="Give the run to this job, whose create call got no answer."),
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Follow a run that exists already, and print its job's id."""
    from jobworker.cli import views

    with connect(config) as client:
        if job_id is None:
            job = client.attach(connection, remote_id)
        elif (job := get_one(client, job_id)).connection == connection:
            job.attach(remote_id)
        else:
            raise InvalidOption(f"job {job.id} is on {job.connection!r}, not {connection!r}. Check the id")
        if as_json:
            views.show_json([job])
        else:
            print(job.id)


def _answer(verb: str, job_id: str, config: Path | None, *, dry_run: bool, yes: bool, as_json: bool) -> None:
    from jobworker.cli import views

    with connect(config) as client:
        job = get_one(client, job_id)
        if refusal := job.why_no_answer:
            raise WrongState(one_line(refusal))
        tell(one_line(f"{job.name or job.id} asks: {job.question}"))
        if dry_run:
            tell(f"Would {verb} it. Nothing was changed.")
        else:
            if sys.stdin.isatty() and not yes:  # It may have asked anew since the message that led here.
                _confirm(f"{verb.capitalize()} it?")
            getattr(job, verb)()
        views.show_states([job], as_json=as_json)


def _one_by_one(jobs: Sequence["Job"], *, only: bool, repair: bool = False) -> None:
    """A retry that is refused does not keep the other jobs from theirs."""
    refusals = []
    for job in jobs:
        try:
            job.retry(repair=repair, downstream=not only, seen=job.sequence if repair else None)
        except WrongState as error:
            refusals.append(one_line(str(error)))
    if refusals:
        queued = (
            [f"Queued the other {counted(len(jobs) - len(refusals))}."] if len(jobs) > len(refusals) else []
        )
        raise WrongState("\n".join(refusals + queued))


def _action(client: "Client", verb: _Verb, only: bool) -> Callable[..., "BulkResult"]:
    return client.cancel_many if verb == "cancel" else partial(client.retry_many, downstream=not only)


def _by_filter(
    client: "Client", verb: _Verb, filters: "Filters", *, dry_run: bool, yes: bool, only: bool = False
) -> list["Job"]:
    plan = _action(client, verb, only)(all=True, dry_run=True, **filters)
    if plan.skipped:
        tell(f"Leaving out {counted(len(plan.skipped))} with an attached run, and so no spec to retry.")
    jobs = [job for job in plan.jobs if verb != "repair" or not job.is_blocked]
    if not jobs:
        tell(f"No job to {verb} matches.")
        return []
    if not dry_run and not yes:
        _preview(jobs)
    _warn_of_live_runs(plan.may_be_alive)
    _name_downstream(plan, dry_run=dry_run)
    if plan.dependents:
        fate = "end" if verb == "cancel" else "come back"
        tell(f"Up to {counted(len(plan.dependents))} waiting for them may {fate} too.")
    if dry_run:
        tell(f"Would {verb} {counted(len(jobs))}. Nothing was changed.")
        return jobs
    if not yes:
        if not sys.stdin.isatty():
            raise InvalidOption(f"there is no terminal to ask on. Pass --yes to {verb} {counted(len(jobs))}")
        _confirm(f"{verb.capitalize()} {counted(len(jobs))}?")
    done = _apply(client, verb, jobs, only, asked=not yes)
    tell(f"Asked to {verb} {counted(len(done))}.")
    return done


def _apply(client: "Client", verb: _Verb, jobs: list["Job"], only: bool, *, asked: bool) -> list["Job"]:
    """Returns those that it acted on."""
    from jobworker.cli.progress import in_batches
    from jobworker.operations.verbs.bulk import CancelMany, RetryMany

    if verb == "repair":
        _one_by_one(jobs, repair=True, only=only)
        return jobs
    ordered = (CancelMany if verb == "cancel" else RetryMany).in_order(jobs)
    act, doing = _action(client, verb, only), "Cancelling" if verb == "cancel" else "Retrying"
    if asked and verb == "cancel":
        act = partial(act, seen={job.id: job.sequence for job in jobs})
    skipped, downstream = list["Job"](), set["Job"]()
    try:
        for batch in in_batches(ordered, doing):
            result = act(batch)
            downstream.update(result.downstream)
            skipped += [job for job in result.skipped if job not in downstream]
    except KeyboardInterrupt:
        tell(f"Interrupted, perhaps with some jobs changed. Run it again to {verb} the rest.")
        raise
    if blocked := [job for job in skipped if verb == "retry" and job.is_blocked]:
        tell(f"Left alone {counted(len(blocked))} whose upstream job ended badly. Retry that one first.")
    _note_changed([job for job in skipped if verb != "retry" or not job.is_blocked])
    left = set(skipped)
    return [job for job in jobs if job not in left]


def _preview(jobs: Sequence["Job"], most: int = _PREVIEW) -> None:
    for job in jobs[:most]:
        tell(one_line(f"{job.id}  {job.connection}  {job.outcome}  {job.name or ''}".rstrip()))
    if len(jobs) > most:
        tell(f"and {len(jobs) - most} more, which --dry-run lists.")


def _confirm(question: str) -> None:
    # Not typer.confirm, which leaves a space on standard output, in front of the first id.
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        tell("Nothing was changed.")
        raise typer.Exit(1)


def _warn_of_live_runs(jobs: Sequence["Job"]) -> None:
    if jobs:
        tell(f"warning: the last run may still be alive for {counted(len(jobs))}, lost or abandoned:")
        _preview(jobs)


def _name_downstream(plan: "BulkResult", *, dry_run: bool) -> None:
    if jobs := plan.downstream:
        tell(f"This also retries {counted(len(jobs))} downstream, which --only would leave alone:")
        _preview(jobs, len(jobs) if dry_run else _PREVIEW)


def _note_changed(jobs: Sequence["Job"]) -> None:
    if jobs:
        tell(f"Left alone {counted(len(jobs))} that changed meanwhile:")
        _preview(jobs)
