"""What several commands take."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jobworker.cli import completion
from jobworker.cli.text import counted, tell
from jobworker.errors import ConfigError, InvalidOption, WaitTimeout

if TYPE_CHECKING:
    from jobworker.client import Client, Job

# A run that ignores SIGTERM is killed after 10 s by default.
_LONGEST_CANCEL = 30

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", help="The config. Default: JOBWORKER_CONFIG, else ./jobworker.toml."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print each job as one line of JSON.")]
Connection = Annotated[
    str, typer.Argument(help="A connection in the config.", autocompletion=completion.connections)
]
JobId = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        help="A job's id, or its first four or more characters.",
        autocompletion=completion.job_ids,
    ),
]
JobIds = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ID",
        help="Jobs' ids, which may be shortened. Or use filters.",
        autocompletion=completion.job_ids,
    ),
]


def duration_option(purpose: str) -> Any:
    return typer.Option(metavar="DURATION", help=purpose)


@contextmanager
def connect(config: Path | None) -> Iterator["Client"]:
    from jobworker.client import Client

    with Client(config) as client:
        yield client
        if jobs := count_unattended(client):
            tell(
                f"note: no worker is alive to follow {counted(jobs)}. `jobworker wait ID` or `up` starts one."
            )


def count_unattended(client: "Client") -> int:
    """The local installation's jobs that no worker follows. One that is shown as running may have ended."""
    from jobworker.operations.stand_in import has_live_worker

    if not client.config.local or has_live_worker(stats := client.stats()):
        return 0
    return sum(n for each in stats.connections for state, n in each.jobs.items() if not state.ended)


def see_cancels_through(client: "Client", jobs: "Iterable[Job]") -> None:
    """Only a worker stops a run, and the local installation may have one only while a command waits."""
    if client.config.local:
        with suppress(WaitTimeout):
            awaited = [job for job in jobs if job.cancel_requested or job.when == "always"]
            list(client.watch(awaited, _LONGEST_CANCEL))


def install_if_no_config(config: Path | None) -> None:
    from difflib import get_close_matches

    from jobworker.config import DEFAULT_FILE, has_no_config
    from jobworker.config.local import LocalInstallation

    local = LocalInstallation(Path())
    if not has_no_config(config) or local.exists():
        return
    # Otherwise its jobs would run with none of its limits and keys, and its workers would serve nobody.
    files = {path.name.lower(): path.name for path in Path().glob("*.[tT][oO][mM][lL]*")}
    if alike := get_close_matches(DEFAULT_FILE, files, n=1, cutoff=0.75):
        raise ConfigError(
            f"there is no {DEFAULT_FILE} here, but there is {files[alike[0]]!r}. Rename it, or name it with "
            "--config. To do without a config, work in another folder."
        )
    local.create()
    tell(f"There is no {DEFAULT_FILE} here, so this folder now keeps its own jobs, under .jobworker/.")


def parse_labels(pairs: list[str] | None) -> dict[str, str]:
    labels = parse_pairs("--label", pairs, "team=data")
    for key, value in labels.items():
        if re.search(r",\s*[\w./-]+=", value):  # Taken as one, it would pass by shares and limits unseen.
            tell(f"warning: {key!r} is one label, with the value {value!r}. For several, repeat --label.")
    return labels


def parse_pairs(flag: str, pairs: list[str] | None, example: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise InvalidOption(f"{flag} {pair!r}: write KEY=VALUE, such as {example}")
        if values.setdefault(key, value) != value:
            raise InvalidOption(f"{flag} {key!r} is given two values. Remove one")
    return values


def parse_dimensions(pairs: list[str] | None) -> dict[str, list[str]]:
    dimensions: dict[str, list[str]] = {}
    for pair in pairs or ():
        key, _, value = pair.partition("=")
        if not key or not value:
            raise InvalidOption(f"--dimension {pair!r}: write KEY=VALUE, such as hardware=gpu")
        dimensions.setdefault(key, []).append(value)
    return dimensions


def parse_retry_on(values: list[str] | None) -> str | list[str] | None:
    codes = [code.strip() for value in values or () for code in value.split(",")]
    return codes[0] if codes in (["any"], ["infrastructure"]) else codes or None


def parse_on_end(text: str | None) -> Any:
    """A task's name, or a whole signature as JSON."""
    if text is None:
        return None
    try:
        return json.loads(text) if text.lstrip().startswith("{") else {"task": text}
    except (ValueError, RecursionError) as error:
        raise InvalidOption(f"--on-end is not JSON ({error}). Give a task's name, or a signature") from None


def parse_duration(flag: str, text: str | None) -> float | None:
    from jobworker.settings import seconds

    try:
        return None if text is None else seconds(text)
    except ValueError as error:
        raise InvalidOption(f"{flag}: {error}") from None
