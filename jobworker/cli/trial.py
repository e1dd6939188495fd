"""The command that tries an `http` connection's table on one job."""

from typing import Annotated

import typer
from typer import Argument, Option

from jobworker.cli.help import examples
from jobworker.cli.options import ConfigOption, Connection
from jobworker.cli.setup.commands import PANEL
from jobworker.errors import InvalidOption

commands = typer.Typer()


@commands.command("try", rich_help_panel=PANEL, epilog=examples("try render frame.yaml --repeat"))
def try_table(
    connection: Connection,
    file: Annotated[str, Argument(help="A JSON or YAML spec, or - for standard input.")],
    repeat: Annotated[
        bool,
        Option(
            "--repeat", help="Make the start call twice, to prove `once`. If it is wrong, two runs start."
        ),
    ] = False,
    cancel: Annotated[bool, Option("--cancel", help="Cancel the run after its first poll.")] = False,
    config: ConfigOption = None,
) -> None:
    """Start one real run by an http connection's table, and print each call and its reply."""
    from contextlib import closing

    from jobworker.backends.http import HttpBackend
    from jobworker.cli.setup.trial import Trial
    from jobworker.config import plugins, read_config
    from jobworker.spec.files import read_spec

    settings = read_config(config).connection(connection)
    kind = plugins.load("backends", settings.kind)
    if not issubclass(kind, HttpBackend):
        raise InvalidOption(
            f"{connection} is of the kind {settings.kind!r}, which has no table of calls. Use `submit --wait`"
        )
    with closing(kind(settings)) as backend:
        went_well = Trial(backend).run(read_spec(file), repeat=repeat, cancel=cancel)
    raise typer.Exit(0 if went_well else 1)
