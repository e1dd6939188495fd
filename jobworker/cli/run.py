"""The command that runs a workflow or a command to its end, with whatever that takes."""

import fcntl
import json
import os
import shlex
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from jobworker.cli import completion
from jobworker.cli.help import examples
from jobworker.cli.ids import whole_ids
from jobworker.cli.jobs import PANEL
from jobworker.cli.options import ConfigOption, count_unattended, install_if_no_config, parse_pairs
from jobworker.cli.submit_options import with_submit_options, with_whole_ids
from jobworker.cli.text import counted, tell
from jobworker.cli.workflows import warn_of_live_runs
from jobworker.errors import InvalidOption

if TYPE_CHECKING:
    from jobworker.client import Client
    from jobworker.config import Config
    from jobworker.spec.workflow import Definition

commands = typer.Typer()

_SCRIPT_READERS = {".py": "python3", ".sh": "sh"}


class _WithCommand(TyperCommand):
    """The parser would drop the `--` that tells a command from a file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])


@commands.command(
    cls=_WithCommand,
    rich_help_panel=PANEL,
    context_settings={"allow_extra_args": True},
    epilog=examples(
        "run -- echo hello",
        "run --key backup-monday --retries 2 --run-timeout 1h -- rsync -a data/ backup/",
        "run nightly.yaml --param day=2026-01-31 --key nightly-2026-01-31",
    ),
)
@with_submit_options
def run(
    context: typer.Context,
    *,
    file: Annotated[
        str | None, Argument(metavar="FILE | -- COMMAND...", help="A JSON or YAML workflow, or a command.")
    ] = None,
    param: Annotated[
        list[str] | None, Option(metavar="K=V", help="A parameter of the workflow. Repeatable.")
    ] = None,
    connection: Annotated[
        str | None,
        Option(help="Where to run the command. By default, here.", autocompletion=completion.connections),
    ] = None,
    options: dict[str, Any],
    dry_run: Annotated[bool, Option("--dry-run", help="Print what would run, and store nothing.")] = False,
    wait: Annotated[bool, Option("--wait", hidden=True)] = True,
    as_json: Annotated[
        bool, Option("--json", help="Print it as one line of JSON when it has ended.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Run a workflow or a command to its end. Exit 1 unless it succeeded.

    The same --key again picks it up, and runs again what has failed. It starts a worker if none is alive.
    With no config, it also runs a Redis under .jobworker/, with the one connection `local`.
    """
    from jobworker.spec.workflow import read_workflow

    command = context.meta["command"]
    if context.args or bool(file) == bool(command):
        raise InvalidOption("give one workflow's file, or a command after `--`: jobworker run -- echo hello")
    if is_keyless := options["key"] is None:  # So that any run can be picked up.
        options["key"] = f"run-{os.urandom(4).hex()}"
    key = options["key"]
    if file:
        _check_workflow(file, options | {"connection": connection})
        definition, params = read_workflow(file), parse_pairs("--param", param, "day=2026-01-31")
    elif param:
        raise InvalidOption("--param is for a workflow. Write the value in the command")
    with _client(config, dry_run=dry_run) as client:
        # After Ctrl-C, people repeat the command, and expect the first to be gone.
        if is_keyless and not dry_run and (jobs := count_unattended(client)):
            tell(
                f"warning: this is a new run, beside {counted(jobs)} that had not ended. "
                "`jobworker list` shows what goes on, and `jobworker cancel` stops it."
            )
        if file:
            cancel = ["workflow", "cancel", key]
            work = partial(_run_workflow, client, definition, params)
        else:
            connection = connection or _default_connection(client.config)
            cancel = ["cancel", "--connection", connection, "--key", key, "--yes"]
            work = partial(_run_command, client, connection, command)
        try:
            succeeded = work(options, dry_run=dry_run, as_json=as_json)
        except (KeyboardInterrupt, BrokenPipeError):
            if not dry_run:
                _tell_what_goes_on(client, key, [*cancel, "--config", str(config)] if config else cancel)
            raise
    raise typer.Exit(0 if succeeded else 1)


def _check_workflow(file: str, options: dict[str, Any]) -> None:
    import shutil

    if not os.path.lexists(file) and shutil.which(file):
        raise InvalidOption(
            f"there is no file {file!r}. For the command: jobworker run -- {shlex.quote(file)}"
        )
    if program := _SCRIPT_READERS.get(Path(file).suffix):
        command = shlex.join([program, file])
        raise InvalidOption(f"a workflow is a YAML or JSON file. For this script: jobworker run -- {command}")
    for name, value in options.items():
        if value not in (None, {}) and name not in ("key", "labels", "after"):
            raise InvalidOption(
                f"{name} is an option of one job. For a workflow, write it in the file's steps"
            )


@contextmanager
def _client(config: Path | None, *, dry_run: bool) -> Iterator["Client"]:
    from jobworker.client import Client
    from jobworker.config import config_path, has_no_config
    from jobworker.config.local import LocalInstallation
    from jobworker.operations.stand_in import StandIn

    source: Any = config
    if not dry_run:
        install_if_no_config(config)
    elif has_no_config(config):
        source = LocalInstallation(Path.cwd()).under({})
    with Client(source) as client:
        client._stand_in = client._stand_in or StandIn(client.config, client.store, config_path(config))
        if client.config.local and not dry_run:
            client._stand_in.check()  # It takes a second to start, so it does that beside the submit.
        yield client


def _run_workflow(
    client: "Client",
    definition: "Definition",
    params: dict[str, str],
    options: dict[str, Any],
    *,
    dry_run: bool,
    as_json: bool,
) -> bool:
    key, labels, after = options["key"], options["labels"], whole_ids(client, options["after"])
    if dry_run:
        from jobworker.cli.plan import show_plan

        show_plan(client._intake.check_workflow(definition, params, key, labels, after=after))
        return True
    from jobworker.cli.steps import Drawing, StepBoard

    flow = client.submit_workflow(definition, params, key=key, labels=labels, after=after)
    if flow.state in ("failed", "cancelled") and not flow.is_new:
        tell("The key's workflow has ended badly. The steps that did not succeed run again.")
        warn_of_live_runs(flow)
        # Its steps may have failed for want of this virtualenv.
        client._intake.take_over([job.id for job in flow.jobs.values()])
        flow.retry()
    elif not flow.is_new:
        tell(f"The key has a workflow already ({flow.note or flow.state}), so nothing runs twice.")
    drawing = Drawing(flow)
    with StepBoard(flow, drawing) as board:
        for job in flow.watch():
            board.update(job)
    if as_json:
        print(json.dumps(flow.as_dict()))
    else:
        drawing.show(sys.stdout)
    if flow.state != "succeeded":
        tell(
            f"A step's log: jobworker logs JOB. To go on from here, repeat this with --key {shlex.quote(key)}"
        )
    return flow.state == "succeeded"


def _run_command(
    client: "Client",
    connection: str,
    command: list[str],
    options: dict[str, Any],
    *,
    dry_run: bool,
    as_json: bool,
) -> bool:
    from jobworker.cli import views
    from jobworker.cli.running import show_to_the_end

    spec = {"command": command, **_working_directory(client.config.connection(connection))}
    name = Path(command[0]).name or None  # Its arguments may be private, and a name reaches metrics.
    options = options | {"on_existing": options["on_existing"] or "rerun", "name": options["name"] or name}
    if dry_run:
        views.show_request(
            client.preview(connection, spec, **options).as_dict(), indent=None if as_json else 2
        )
        tell("Nothing was stored or sent.")
        return True
    if _has_unread_input():
        tell("warning: the command does not get this standard input. Give it a file instead.")
    job = client.submit(connection, spec, **with_whole_ids(client, options))
    if job.state.ended and not job.is_new:
        tell(f"The key has a job already ({job.state}), so nothing runs twice. This is its log.")
    show_to_the_end(job, sys.stderr if as_json else sys.stdout)
    if as_json:
        views.show_json([job])
    return job.state == "succeeded"


def _has_unread_input() -> bool:
    with suppress(OSError):  # It is closed, or it is /dev/null.
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def _default_connection(config: "Config") -> str:
    """Another machine is never chosen unasked."""
    from jobworker.config.local import CONNECTION

    if CONNECTION in {*config.connections, *config.set_aside("connections")}:
        return CONNECTION
    here = [name for name, settings in config.connections.items() if _runs_here(settings)]
    if len(here) != 1:
        raise InvalidOption(
            "say where to run the command with --connection, or add to the config: "
            f'[connections.{CONNECTION}] with kind = "shell"'
        )
    return here[0]


def _runs_here(settings: Any) -> bool:
    return settings.kind == "shell" and not settings.via


def _working_directory(settings: Any) -> dict[str, str]:
    """A command's paths start where it was typed, wherever the config is."""
    if _runs_here(settings) and not settings.folder.samefile("."):
        return {"cwd": str(Path.cwd())}
    return {}


def _tell_what_goes_on(client: "Client", key: str, cancel: list[str]) -> None:
    tell("\nWhat has started goes on: nothing was cancelled.")
    if client._stand_in and client._stand_in.is_running:
        tell("This command's worker ends now. Further steps, retries and timeouts wait for a new worker.")
    tell(f"  To pick it up: repeat this command with --key {shlex.quote(key)}")
    tell(f"  To stop it:    jobworker {shlex.join(cancel)}")
