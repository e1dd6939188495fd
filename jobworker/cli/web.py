"""The command that serves the web console and the HTTP API."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from jobworker.cli.fleet import PANEL, WEB_PORT, WEB_PORT_VARIABLE
from jobworker.cli.help import examples
from jobworker.cli.options import ConfigOption
from jobworker.cli.text import tell
from jobworker.errors import ConfigError

commands = typer.Typer()

_TOKEN_VARIABLE = "JOBWORKER_ADMIN_TOKEN"
_LOG_LINE = "[%(asctime)s: %(levelname)s/web] %(message)s"


@commands.command(
    rich_help_panel=PANEL, epilog=examples("web", "web --address 0.0.0.0 --allow-host jobworker.internal")
)
def web(
    address: Annotated[
        str,
        Option(
            envvar="JOBWORKER_WEB_ADDRESS",
            help="Where to listen. Beyond loopback, it needs [tokens], [login] or JOBWORKER_ADMIN_TOKEN.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, envvar=WEB_PORT_VARIABLE, help="The port; 0 picks a free one.")
    ] = WEB_PORT,
    or_any_port: Annotated[bool, Option("--or-any-port", help="If it is busy, take a free one.")] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name that it is reached by, beside that of web_url. Repeatable."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Serve the web console and the HTTP API.

    With no [tokens], no [login] and no JOBWORKER_ADMIN_TOKEN, the link that it prints signs you in as
    admin. Anyone on this machine may then read, unless the jobs are those under .jobworker/.
    """
    import secrets

    from jobworker.config import config_path, load_usable_config
    from jobworker.http.loopback import is_loopback
    from jobworker.settings.environment import Environment
    from jobworker.web import create_app
    from jobworker.web.access import needs_sign_in
    from jobworker.web.server import Server, listen

    _set_up_logging()
    settings = load_usable_config(config)
    given = Environment(config_path(config).parent, Path()).get(_TOKEN_VARIABLE, "").strip()
    made_up = None if given or needs_sign_in(settings) else secrets.token_urlsafe(24)
    if made_up and not is_loopback(address):
        raise ConfigError(
            f"on {address or 'every address'}, the console would show the jobs to anyone. "
            f"Add [tokens.NAME] or [login] to the config, set {_TOKEN_VARIABLE}, or listen on 127.0.0.1."
        )
    app = create_app(
        settings, admin_token=given or made_up, allowed_hosts=allow_host or (), open_to_loopback=not given
    )
    with listen(address, port, or_any_port=or_any_port) as listener:
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        tell(f"The console is at {url}/")
        if settings.local:
            tell("It shows only the jobs under .jobworker/, since no config names a Redis.")
        if made_up:
            readers = "" if settings.local else "Anyone on this machine may read it. "
            tell(f"{readers}To sign in as admin: {url}/login?token={made_up}")
        Server(app).run([listener])


def _set_up_logging() -> None:
    import logging

    from jobworker.logs import JsonFormatter, guard_records, wants_json

    guard_records(own_process=True)
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if wants_json() else logging.Formatter(_LOG_LINE))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("jobworker").setLevel(logging.INFO)
