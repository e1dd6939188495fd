"""Outside text on a terminal stays text: nothing in it can move the cursor, recolour or retitle."""

import sys

from jobworker.redaction import escape_controls


def printable(text: str) -> str:
    return escape_controls(text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def tell(message: str) -> None:
    """Progress and errors go to standard error."""
    print(printable(message), file=sys.stderr)


def counted(number: int, noun: str = "job") -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """A duration in its two largest units, such as 45s, 3m20s or 2d04h."""
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
