"""Fills the templates. Whatever they print is escaped, so outside text stays text."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache, partial
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from jobworker.client import notes, standing
from jobworker.client.report import causes_of
from jobworker.errors import suggest
from jobworker.http.links import is_web_address, job_path, workflow_path
from jobworker.job import OUTCOMES
from jobworker.operations.verbs import VERBS, Verb
from jobworker.redaction import printable, without_colours
from jobworker.web.guard import route_path
from jobworker.web.pages.assets import VERSION
from jobworker.web.pages.sentences import sentence
from jobworker.wording import counted, short, span

# A browser takes //host and /\host for another site, also with a tab or a newline between the two.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _templates.get_template(f"{template}.html").render(
        at=partial(address, request),
        here=route_path(request),
        but=partial(same_page_but, request),
        zone=zone_of(request),
        viewer=getattr(request.state, "caller", None),
        config=request.app.state.client.config,
        now=datetime.now(UTC),
        **values,
    )
    return HTMLResponse(page, status)


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(address(request, path), 303)


def address(request: Request, path: str, **query: Any) -> str:
    """A page's address, under the prefix that the console is served at."""
    return str(request.scope.get("root_path", "")) + path + (_query_string(query.items()) if query else "")


def own_path(path: str) -> str:
    """For a place to go on to that a request names. It must be one of our pages."""
    return path if _OWN_PATH.fullmatch(path) else "/"


def button_path(verb: Verb, name: str | None = None) -> str:
    """A form can only post, so the verb's name stands in for any other method."""
    method, path = str(verb.route).split()
    path = path if method == "POST" else f"{path}/{verb.name}"
    return path if name is None else path.format(id=quote(name, safe=""))


def zone_of(request: Request) -> tzinfo:
    """The browser's, as live.js has noted it. Without JavaScript, pages are in UTC."""
    try:
        return ZoneInfo(request.cookies["zone"])
    except (KeyError, ValueError, OSError):
        return UTC


def same_page_but(request: Request, path: str | None = None, **changes: Any) -> str:
    """The present address with some parameters replaced. `None` removes one."""
    kept = [(name, value) for name, value in request.query_params.multi_items() if name not in changes]
    path = path or quote(route_path(request), safe="/%")  # Its slashes and percent signs are escaped already.
    return address(request, path) + _query_string([*kept, *changes.items()])


def _query_string(pairs: Iterable[tuple[str, Any]]) -> str:
    query = urlencode([(name, value) for name, value in pairs if value], doseq=True, errors="replace")
    return f"?{query}" if query else ""


def _as_typed(text: str | None, zone: tzinfo) -> str | None:
    """A filter's time, as one would type it on this page. Sent again, it means the same moment."""
    with suppress(ValueError, OverflowError):
        if (given := datetime.fromisoformat(text or "")).tzinfo:
            time = given.astimezone(zone)
            shown = time if time.fold else time.replace(tzinfo=None)
            return shown.isoformat(" ", "milliseconds" if time.microsecond else "seconds")
    return text


def _printed(value: object) -> object:
    if value is None:
        return ""
    is_unsafe = isinstance(value, str) and not (isinstance(value, Markup) or value.isprintable())
    return printable(without_colours(str(value))) if is_unsafe else value


@cache
def _verb(name: str) -> Verb:
    """By a name such as job.cancel."""
    return {f"{verb.addressed}.{verb.name}": verb for verb in VERBS.values()}[name]


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"OUTCOMES": OUTCOMES, "version": VERSION, "verb": _verb, "button_path": button_path}
_templates.tests |= {"paused": notes.is_paused, "web_address": is_web_address}
_templates.filters |= {
    "as_typed": _as_typed,
    "attempt_error": notes.attempt_error,
    "causes_of": causes_of,
    "counted": counted,
    "counts_worst_first": standing.counts_worst_first,
    "failed_items": standing.failed_items,
    "full_note": notes.full_note,
    "headline": notes.headline,
    "job_path": job_path,
    "job_title": notes.title,
    "number": "{:,}".format,
    "pretty": partial(json.dumps, indent=2, ensure_ascii=False),
    "retry_policy": notes.retry_policy,
    "sentence": sentence,
    "short": short,
    "span": span,
    "standing": standing.standing,
    "suggest": suggest,
    "utc": lambda time: time.astimezone(UTC),
    "workflow_path": workflow_path,
}
