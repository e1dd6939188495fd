"""Commands that write a config and check an installation."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from jobworker.cli.help import examples
from jobworker.cli.options import ConfigOption, parse_duration
from jobworker.cli.text import one_line, tell
from jobworker.errors import InvalidOption

commands = typer.Typer()
PANEL = "Setting up"

_COLOURS = {"ok": "green", "skipped": "blue", "warning": "yellow", "failed": "red", "unreachable": "red"}


@commands.command(rich_help_panel=PANEL, epilog=examples("init databricks webhook"))
def init(
    kinds: Annotated[
        list[str] | None,
        Argument(metavar="KIND", help="Services and sinks, such as databricks, webhook or slack."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a config that exists.")] = False,
    config: ConfigOption = None,
) -> None:
    """Write a commented config, and its schema for editors."""
    from jobworker.cli.setup.starter import write_starter
    from jobworker.config import config_path

    path = config_path(config)
    write_starter(path, kinds or (), force=force)
    advice = "Fill in its tables" if kinds else "Uncomment and fill in the tables that you need"
    tell(f"Wrote {path}. {advice}, then run `jobworker doctor`.")


@commands.command(
    rich_help_panel=PANEL, epilog=examples("doctor", "doctor --json --timeout 20s", "doctor --store --repair")
)
def doctor(
    timeout: Annotated[str, Option(metavar="DURATION", help="The time limit for each call.")] = "5s",
    store: Annotated[
        bool,
        Option("--store", help="Instead, check every stored job against the queues, indexes and timers."),
    ] = False,
    repair: Annotated[bool, Option("--repair", help="As --store, and repair what it finds.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print each finding as one line of JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """Check the config, Redis, workers, beat, sinks and each credential. Only --repair changes anything."""
    from jobworker.cli.setup.doctor import examine, exit_status

    if not (seconds := parse_duration("--timeout", timeout)):
        raise InvalidOption("--timeout must be above 0")
    findings = examine(config, timeout=seconds, store=store, repair=repair)
    width = max(len(finding.subject) for finding in findings) + 2
    for finding in findings:
        if as_json:
            print(json.dumps(finding._asdict()))
            continue
        level = typer.style(f"{finding.level:<13}", fg=_COLOURS[finding.level])
        typer.echo(level + one_line(finding.subject.ljust(width) + finding.message))
        if finding.remedy:
            typer.echo(" " * (13 + width) + one_line(finding.remedy))
    raise typer.Exit(exit_status(findings))


@commands.command(
    rich_help_panel=PANEL,
    epilog=examples("schema > jobworker.schema.json", "schema --workflow > workflow.schema.json"),
)
def schema(
    workflow: Annotated[bool, Option("--workflow", help="Print that of a workflow's file instead.")] = False,
) -> None:
    """Print the config's JSON Schema, with the installed plugins' keys."""
    from jobworker.cli.setup.schema import config_schema, installed_kinds
    from jobworker.cli.setup.workflow_schema import workflow_schema

    print(workflow_schema() if workflow else config_schema(installed_kinds()), end="")
