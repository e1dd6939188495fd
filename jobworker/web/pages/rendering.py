"""Fills the templates. Whatever they print is escaped, so outside text stays text."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from jobworker.client import notes
from jobworker.client.report import causes_of
from jobworker.http.links import is_web_address, job_path, workflow_path
from jobworker.job import OUTCOMES
from jobworker.operations.verbs.job import JobView
from jobworker.redaction import printable
from jobworker.web.guard import route_path
from jobworker.web.pages.assets import VERSION
from jobworker.wording import counted, short, span

_TIME = re.compile(r"(?<=until )(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|\+00:00))")


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _templates.get_template(f"{template}.html").render(
        at=partial(address, request),
        here=route_path(request),
        but=partial(_same_page_but, request),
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
    return str(request.scope.get("root_path", "")) + path + _query_string(query.items())


def _same_page_but(request: Request, path: str | None = None, **changes: Any) -> str:
    """The present address with some parameters replaced. `None` removes one."""
    kept = [(name, value) for name, value in request.query_params.multi_items() if name not in changes]
    return address(request, path or route_path(request)) + _query_string([*kept, *changes.items()])


def _query_string(pairs: Iterable[tuple[str, Any]]) -> str:
    query = urlencode([(name, value) for name, value in pairs if value], doseq=True, errors="replace")
    return f"?{query}" if query else ""


def _printed(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _with_commands(sentence: str) -> Markup:
    """Our advice has its commands between backticks."""
    pieces = enumerate(re.split("`([^`]+)`", printable(sentence)))
    return Markup().join(Markup("<code>%s</code>") % piece if place % 2 else piece for place, piece in pieces)


def _with_times(sentence: str) -> Markup:
    """As `_with_commands`, and marks when a wait ends, so that the browser shows that in its own zone."""
    clock = Markup('<time datetime="%s" data-clock>%s</time>')
    pieces = enumerate(_TIME.split(sentence))
    return Markup().join(
        clock % (piece, piece) if place % 2 else _with_commands(piece) for place, piece in pieces
    )


def _title(job: JobView, in_workflow: bool = False) -> str:
    """Many workflows have a step of one name, so only their own pages leave the workflow's out."""
    own = job.name or job.key or short(job.id)
    return own if in_workflow or not job.workflow_name else f"{job.workflow_name}/{own}"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"OUTCOMES": OUTCOMES, "version": VERSION}
_templates.tests["web_address"] = is_web_address
_templates.filters |= {
    "attempt_error": notes.attempt_error,
    "causes_of": causes_of,
    "commands": _with_commands,
    "counted": counted,
    "full_note": notes.full_note,
    "headline": notes.headline,
    "job_path": job_path,
    "job_title": _title,
    "number": "{:,}".format,
    "pretty": partial(json.dumps, indent=2, ensure_ascii=False),
    "retry_policy": notes.retry_policy,
    "short": short,
    "span": span,
    "times": _with_times,
    "utc": lambda time: time.astimezone(UTC),
    "workflow_path": workflow_path,
}
