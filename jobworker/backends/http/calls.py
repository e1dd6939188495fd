"""Makes a table's calls, and reads their replies."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Protocol
from urllib.parse import quote

from jobworker.backends.base import Request
from jobworker.backends.http.settings import Call, HttpSettings
from jobworker.backends.http.templates import Values, fill_header, fill_json, fill_path, fill_text
from jobworker.config.presets import merged
from jobworker.errors import InvalidSpec, Refused, ServiceError, Throttled, Unavailable
from jobworker.http import Exchange, Http, HttpRequest, Reply, read_json
from jobworker.redaction import MASK, excerpt
from jobworker.settings import Secret
from jobworker.settings.headers import header_value
from jobworker.spec.expressions import ExpressionError, parse
from jobworker.spec.params import as_text

expression = cache(parse)


class Observer(Protocol):
    """Hears of each call and of what is read from its reply, for `jobworker try`."""

    def calling(self, request: Request) -> None: ...

    def answered(self, reply: Reply) -> None: ...

    def read(self, key: str, text: str, value: Any) -> None: ...


class Answer:
    """A reply as expressions see it."""

    def __init__(self, call: Call, reply: Reply, observer: Observer | None) -> None:
        self.reply, self._observer = reply, observer
        self.is_accepted = reply.ok or reply.status in call.accept
        try:
            body, self.is_json = read_json(reply.body, object), True
        except (ValueError, RecursionError):
            body, self.is_json = None, False
        self._scope = {"status": reply.status, "headers": reply.headers, "body": body}

    def check(self, *, may_be_a_page: bool = False) -> None:
        """Raise unless the call worked. A proxy's sign-in page comes with status 200, and says nothing."""
        if not self.is_accepted:
            raise self.reply.blocked() or self.reply.failure()
        if not (self.is_json or may_be_a_page) and self.reply.body.lstrip()[:9].lower().startswith(
            (b"<!doctype", b"<html")
        ):
            raise self.misfit("it is a web page. Check url, and that this network may reach the service")

    def read(self, key: str, text: str | None, item: Any = None) -> Any:
        """The value of a table's expression, for the reply or for one item of its list."""
        if text is None:
            return None
        parsed = expression(text)
        if "text" in parsed.names:
            self._scope["text"] = self.reply.text
        try:
            value = parsed.lenient(self._scope if item is None else {"body": item, "item": item})
        except ExpressionError as error:
            raise self.misfit(f"{key}: {error}") from None
        if self._observer:
            self._observer.read(key, text, value)
        return value

    def holds(self, key: str, text: str | None) -> bool:
        """For a verdict on a run or a spec. An outage gives none, unless the expression asks for `status`."""
        if text is None or self.is_unreadable_for(text):
            return False
        is_an_answer = self.is_accepted or isinstance(self.reply.failure(), Refused)
        return (is_an_answer or "status" in expression(text).names) and bool(self.read(key, text))

    def is_unreadable_for(self, text: str) -> bool:
        return not self.is_json and expression(text).names & {"body", "text"} == {"body"}

    def need(self, key: str, text: str) -> Any:
        """As `read`, where a default such as `body.runs or []` must not pass garbage off as an answer."""
        if not self.is_json and expression(text).names == {"body"}:
            raise self.misfit(f"{key} reads body, but it is not JSON")
        return self.read(key, text)

    def need_text(self, key: str, text: str, item: Any = None) -> str:
        value = self.need(key, text) if item is None else self.read(key, text, item)
        if value in (None, "") or isinstance(value, dict | list):
            raise self.misfit(f"{key} = {text!r} gives {excerpt(as_text(value), 50) or 'no text'}")
        return as_text(value)

    def misfit(self, why: str) -> ServiceError:
        body = excerpt(self.reply.text, 300)
        return Unavailable(self.reply.describe(f"the reply does not fit the table, since {why}: {body!r}"))


class Calls:
    def __init__(self, settings: HttpSettings, http: Http) -> None:
        self._settings, self._http = settings, http
        self.observer: Observer | None = None

    def show(self, call: Call, values: Values, body: Any = None) -> Request:
        """The request, with its secrets masked. Raises `InvalidSpec` if a value does not fit its place."""
        request = self._request(call, values, body, lambda *_: MASK)
        return replace(request, url=self._http.base_url + request.url.replace(quote(MASK), MASK))

    def make(self, call: Call, values: Values, body: Any = None) -> Answer:
        return self._http.complete(self.making(call, values, body))

    def making(
        self, call: Call, values: Values, body: Any = None, *, may_renew: bool = True
    ) -> Exchange[Answer]:
        """Once, and again only if the service refuses a credential that has a new value."""
        used: list[tuple[Secret, str]] = []

        def reveal(key: str, secret: Secret) -> str:
            used.append((secret, text := header_value(key, secret)))
            return text

        try:
            request = self._request(call, values, body, reveal)
        except InvalidSpec as error:
            raise Refused(str(error)) from None
        if self.observer:
            self.observer.calling(self.show(call, values, body))
        reply = yield HttpRequest(
            request.method or "", request.url, json=request.body, headers=request.headers
        )
        if self.observer:
            self.observer.answered(reply)
        answer = Answer(call, reply, self.observer)
        if not reply.ok and answer.read("throttled", self._settings.throttled):
            raise Throttled(reply.describe(reply.text), reply.retry_after)
        if (
            may_renew
            and reply.status in (401, 403)
            and [text for secret, text in used if secret.refused(text)]
        ):
            return (yield from self.making(call, values, body, may_renew=False))
        return answer

    def _request(
        self, call: Call, values: Values, body: Any, reveal: Callable[[str, Secret], str]
    ) -> Request:
        """Its `url` is only what follows the connection's."""
        settings = self._settings
        method, _, path = call.call.partition(" ")
        target = fill_path(path, values, self._http.base_url)
        for name, value in call.query.items():
            if value != "${next}" or "next" in values:
                text = fill_text(value, values) if isinstance(value, str) else reveal(f"query.{name}", value)
                target += f"{'&' if '?' in target else '?'}{quote(name)}={quote(text, safe='')}"
        headers = {"Authorization": f"Bearer {reveal('token', settings.token)}"} if settings.token else {}
        own = {name.lower(): (name, value) for name, value in (settings.headers | call.headers).items()}
        for name, value in own.values():
            headers[name] = (
                fill_header(name, value, values)
                if isinstance(value, str)
                else reveal(f"headers.{name}", value)
            )
        if call.json_ is not None:
            body = merged(body or {}, fill_json(call.json_, values))
        return Request(method, target, headers, body)
