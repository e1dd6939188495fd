"""What the shell offers on Tab. With no config or no Redis it offers nothing, and says nothing."""

from contextlib import closing, suppress
from pathlib import Path

import typer

from jobworker.errors import JobworkerError

_MOST_IDS = 200


def states() -> list[str]:
    from jobworker.job import OUTCOMES

    return list(OUTCOMES)


def connections(context: typer.Context) -> list[str]:
    return _tables(context, "connections")


def limits(context: typer.Context) -> list[str]:
    return [*_tables(context, "limits"), *connections(context)]


def sinks(context: typer.Context) -> list[str]:
    return _tables(context, "sinks")


def schedules(context: typer.Context) -> list[str]:
    return _tables(context, "schedules")


def job_ids(context: typer.Context, incomplete: str) -> list[str]:
    from jobworker.client import Client
    from jobworker.config import read_config

    with suppress(JobworkerError), closing(Client(read_config(_config(context)))) as client:
        if incomplete:
            return _inert(client.store.jobs.ids_starting(incomplete, _MOST_IDS))
        return _inert([job.id for job in client.list(limit=20)])
    return []


def _tables(context: typer.Context, section: str) -> list[str]:
    from jobworker.config import read_config

    with suppress(JobworkerError):
        return _inert(list(getattr(read_config(_config(context)), section)))
    return []


def _config(context: typer.Context) -> Path | None:
    path = context.params.get("config") or context.find_root().params.get("config")
    return Path(path).expanduser() if path else None


def _inert(words: list[str]) -> list[str]:
    """A Celery producer chooses its job's id, and a shell may expand what it is offered."""
    return [word for word in words if all(letter.isalnum() or letter in "._-" for letter in word)]
