"""Shows on a page the sentences that are written for a terminal too."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from markupsafe import Markup

from jobworker.redaction import printable, without_colours

_TIME = re.compile(r"(?<=[ (])(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d))")
# The console has a button or a link for each of these commands.
_WITHOUT_A_SHELL = {
    r"(: run| with) `jobworker (resume|limit|strays)\b[^`]*`": "",
    r" with `jobworker backfill \S+ --stop`": " on the schedule's page",
    r"run `jobworker forget [^`]*`": "forget it",
    r"run `jobworker retry (\S+)`": r"retry job \1",
    r"`jobworker status ID`": "each job's page",
    r"`jobworker status (\S+)`": r"job \1",
    r"`jobworker list --connection \S+ --state (\w+)`": r"the list of \1 jobs",
}


def sentence(text: str, zone: str | None = None) -> Markup:
    """One of ours, with its commands between backticks. Its times go in `zone`, or the browser's."""
    if zone:
        text = _TIME.sub(
            lambda time: f"{datetime.fromisoformat(time[0]).astimezone(ZoneInfo(zone)):%F %T}", text
        )
    if "`" in text:
        for command, words in _WITHOUT_A_SHELL.items():
            text = re.sub(command, words, text)
    pieces = enumerate(re.split("`([^`]+)`", printable(without_colours(text))))
    return Markup().join(
        Markup("<code>%s</code>") % piece if place % 2 else _with_times(piece) for place, piece in pieces
    )


def _with_times(text: str) -> Markup:
    clock = Markup('<time datetime="%s" data-clock>%s</time>')
    pieces = enumerate(_TIME.split(text))
    return Markup().join(clock % (piece, piece) if place % 2 else piece for place, piece in pieces)
