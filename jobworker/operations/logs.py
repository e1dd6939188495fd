"""Reads a job's log from the service: one attempt's, or the latest and those that follow it."""

from collections.abc import Callable, Iterator

from jobworker.errors import InvalidOption, RunMissing, Throttled, Unavailable
from jobworker.job import Record, State
from jobworker.operations.connections import Connections, loaded_run
from jobworker.redaction import redact, without_colours


def log_pages(
    connections: Connections,
    read_job: Callable[[], tuple[State, list[Record]]],
    follow: bool,
    attempt: int | None,
    note_setback: Callable[[str | None], None],
) -> Iterator[list[str]]:
    """`read_job` gives its state and attempts. An empty page asks the caller to pause before the next."""
    cursors: dict[int, object] = {}
    while True:
        # Read the state first: lines written just before the end then cannot be missed.
        state, attempts = read_job()
        if attempt is None:
            # A repair writes to the log of the run that an earlier attempt made.
            attempts = [record for record in attempts if not record.repair_of]
        elif cursors and all(record.attempt != attempt for record in attempts):
            return  # It was a poke, and a later one has taken its place.
        else:
            attempts = [_numbered(attempts, attempt)]
            state = attempts[0].state
        last_round = state.ended or not follow
        runs = [record for record in attempts if record.remote_id]
        followed = min(cursors, default=runs[-1].attempt if runs else 0)
        try:
            for record in runs:
                if record.attempt >= followed:
                    yield from _new_pages(connections, record, cursors)
            note_setback(None)
        except (Unavailable, Throttled) as error:
            if last_round:
                raise
            note_setback(redact(error))
        if last_round:
            return
        yield []


def _numbered(attempts: list[Record], number: int) -> Record:
    for record in attempts:
        if record.attempt == number:
            return record
    if (
        attempts
        and isinstance(number, int)
        and 0 < number < attempts[-1].attempt
        and attempts[-1].poke_interval
    ):
        raise InvalidOption(f"poke {number} is no longer kept. The latest is {attempts[-1].attempt}.")
    choice = (
        f"Its latest is {attempts[-1].attempt}, and they count from 1." if attempts else "None has begun."
    )
    raise InvalidOption(f"the job has no attempt {number!r}. {choice}")


def _new_pages(connections: Connections, record: Record, cursors: dict[int, object]) -> Iterator[list[str]]:
    backend = connections.backend_at(record.connection, record.endpoint)
    run = loaded_run(record.remote_id, record.handle, record.url)
    while True:
        try:
            page = backend.logs(run, cursors.get(record.attempt))
        except RunMissing:
            if record.not_yet:  # The next poke has just ended, and this one was discarded.
                return
            raise
        cursors[record.attempt] = page.cursor
        if not page.lines:
            return
        yield [redact(without_colours(line)) for line in page.lines]
