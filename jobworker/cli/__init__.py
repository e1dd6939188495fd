"""The command line. Commands import what they need when they run, so that `--help` starts fast."""

import copy
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.models import CommandInfo

from jobworker.cli import (
    controls,
    fleet,
    flower,
    incidents,
    jobs,
    limits,
    report,
    run,
    schedules,
    service,
    top,
    trial,
    web,
    workflows,
)
from jobworker.cli.help import Sections, examples
from jobworker.cli.monitoring.commands import commands as monitoring_commands
from jobworker.cli.options import ConfigOption
from jobworker.cli.setup.commands import commands as setup_commands
from jobworker.cli.text import tell
from jobworker.errors import JobworkerError, NewerFormat, Refused, ServiceError, StoreUnavailable, UsageError
from jobworker.tracing import receiving

app = typer.Typer(
    no_args_is_help=True,
    cls=Sections,
    rich_markup_mode=None,
    epilog=examples("run -- echo hello", "demo", "submit etl nightly.yaml --wait", "top", "submit --help"),
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(setup_commands)
app.add_typer(trial.commands)
app.add_typer(fleet.commands)
app.add_typer(flower.commands)
app.add_typer(web.commands)
app.add_typer(run.commands)
app.add_typer(jobs.commands)
app.add_typer(controls.commands)
app.add_typer(report.commands)
app.add_typer(workflows.commands, name="workflow", rich_help_panel=jobs.PANEL)
app.add_typer(incidents.commands)
app.add_typer(limits.commands)
app.add_typer(schedules.commands)
app.add_typer(service.commands)
app.add_typer(top.commands)
app.add_typer(monitoring_commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"jobworker {version('jobworker')}")
        raise typer.Exit


VersionOption = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
]


@app.callback()
def _before_any_command(
    context: typer.Context, config: ConfigOption = None, version: VersionOption = False
) -> None:
    """Start long jobs on remote compute services, and follow them to their end."""
    if config and context.invoked_subcommand:
        defaults: dict[str, Any] = {"config": config}
        root: Any = context.command
        below = getattr(root.commands[context.invoked_subcommand], "commands", ())
        context.default_map = {context.invoked_subcommand: defaults | dict.fromkeys(below, defaults)}


def exit_status(error: JobworkerError) -> int:
    if isinstance(error, UsageError | NewerFormat | Refused):
        return 2
    return 3 if isinstance(error, StoreUnavailable | ServiceError) else 1


def _with_only(whole: typer.Typer, name: str = "") -> typer.Typer | None:
    """A copy that has this command alone, if it has it. Typer builds every command before it runs one."""
    part = copy.copy(whole)
    part.registered_commands = [each for each in whole.registered_commands if _name_of(each) == name]
    part.registered_groups = []
    for group in map(copy.copy, whole.registered_groups):
        if not isinstance(group.name, str) and group.typer_instance:  # Its commands stand at this level.
            group.typer_instance = _with_only(group.typer_instance, name)
        elif group.name != name:
            continue
        part.registered_groups += [group] if group.typer_instance else []
    return part if part.registered_commands or part.registered_groups else None


def _name_of(command: CommandInfo) -> str:
    return command.name or getattr(command.callback, "__name__", "").replace("_", "-")


def main(command_line: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with receiving(lambda header: os.environ.get(header.upper())):
            (_with_only(command_line, *sys.argv[1:2]) or command_line)(prog_name="jobworker")
    except JobworkerError as error:
        tell(f"error: {error}")
        sys.exit(exit_status(error))
