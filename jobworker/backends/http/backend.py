"""Starts and follows runs by a connection's table."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from jobworker.backends.base import Found, LogPage, Request, Run, Status, Submission
from jobworker.backends.exchanging import ExchangeBackend
from jobworker.backends.http.calls import Answer, Calls, expression
from jobworker.backends.http.listing import pages
from jobworker.backends.http.settings import Detail, HttpSettings, Listing, Start
from jobworker.backends.http.spec import Code, needed, values_of
from jobworker.backends.http.templates import Values, fill_json
from jobworker.config.presets import merged
from jobworker.errors import BadRequest, InvalidSpec, Refused, RunMissing, ServiceError
from jobworker.http import Exchange, retried, retried_exchange
from jobworker.job import Json, State, mark_of
from jobworker.redaction import holds_secret
from jobworker.spec.expressions import MissingPath, value_at
from jobworker.spec.params import as_text
from jobworker.spec.references import strings_in

_ANY_MARK = mark_of("0" * 20, 1)
_TAKEN = "status == 409 and 'html' not in headers.Content-Type"
_CONFLICT = "another run has something that the spec asks for, such as its date or its name"
_SURVEY_FROM = 5
_MOST_KEPT_CHARACTERS = 8000
_TAIL_LINES = 30


class HttpBackend(ExchangeBackend[HttpSettings]):
    Settings = HttpSettings

    def __init__(self, settings: HttpSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate)
        self.calls, self._code = Calls(settings, self.http), Code(settings)
        start, listing = settings.start, settings.list
        self.idempotent = not start or start.once in ("token", "id")
        self.forgets_after = start.forgets_after if start else None
        self.infrastructure_codes = frozenset(settings.infrastructure)
        self.only_watches = not (start or settings.cancel or "id" in settings.poll.references)
        self._lookup = listing if start and start.once == "find" else None
        self._whole_list = listing if listing and listing.references <= {"next", "offset", "null"} else None

    def offers(self, method: str) -> bool:
        tables = {"find": self._lookup, "logs": self.settings.log}
        return bool(tables[method]) if method in tables else super().offers(method)

    def check(self, spec: Json) -> None:
        settings = self.settings
        if not settings.start and "id" in settings.run_references:
            raise InvalidSpec(
                "this connection has no start, so nothing gives its calls an ${id}. "
                "Attach a run, or have the table say ${spec.id}"
            )
        spec = self._with_defaults(spec)
        for path in settings.required:
            needed(spec, path)
        self._code.check(spec)
        if len(as_text(values_of(settings.run_references, spec, _ANY_MARK))) > _MOST_KEPT_CHARACTERS:
            raise InvalidSpec("the parts of the spec that are sent with each poll are too large to keep")
        for call in filter(None, (settings.start, *settings.run_calls, self._lookup)):
            stand_ins = dict.fromkeys(call.references, "x")
            self.calls.show(call, stand_ins | values_of(call.references, spec, _ANY_MARK))

    def check_template(self, spec: Json) -> None:
        self._code.check_template(spec)

    def literal(self, place: Sequence[str | int], text: str) -> str:
        # A last dollar sign might meet a name in the text that follows.
        if not set(place).isdisjoint(self.settings.expands) and re.search(r"\$([\w{]|\Z)", text):
            raise InvalidSpec("it holds a $ that the service would expand. Pass it in a file")
        return text

    def is_code(self, spec: Json, place: Sequence[str | int]) -> bool:
        return self._code.is_at(spec, place)

    def warnings(self, spec: Json) -> Sequence[str]:
        replaced = []
        for place, text in strings_in(self.settings.start and self.settings.start.json_):
            with suppress(MissingPath):
                if "${spec." not in text and value_at(spec, place) != text:
                    replaced.append(".".join(map(str, place)))
        return [f"the connection's start.json replaces the spec's {path}" for path in replaced]

    def preview(self, submission: Submission) -> Request:
        start = self.settings.start
        call = start or self.settings.poll
        body = start and self._body(start, submission)
        return self.calls.show(call, self._values_of(call.references, submission), body)

    def verify(self) -> bool:
        if self.settings.verify:
            self.calls.make(self.settings.verify, {}).check()
        elif self._whole_list:
            next(pages(self.calls, self._whole_list, {}))
        return bool(self.settings.verify or self._whole_list)

    def memo(self) -> Json:
        return {"once": self.settings.start and self.settings.start.once}

    def _check_once_is_unchanged(self, submission: Submission) -> None:
        """An earlier call may have made a run, which the new way would not know."""
        if submission.memo and submission.memo != self.memo():
            raise Refused(
                f"start.once was {submission.memo['once']!r} when the call was made. "
                "Look on the service, then attach the run, or abandon the job"
            )

    def submit(self, submission: Submission) -> Run:
        self._check_once_is_unchanged(submission)
        if not (start := self.settings.start):
            return Run(submission.mark, handle=self.handle_of(submission))
        values = self._values_of(start.references, submission)
        answer = self.calls.make(start, values, self._body(start, submission))
        exists = answer.holds("start.exists", start.exists or (_TAKEN if start.once == "id" else None))
        invalid = answer.holds("start.invalid", start.invalid)
        if not exists:
            if invalid:
                raise BadRequest(answer.reply.describe(answer.reply.text))
            if not answer.is_accepted:
                raise answer.reply.failure()  # Even a redirect may come after the service has acted.
            answer.check()
        if start.once == "id":
            run_id = values.get("mark") or values["uuid"]
        else:
            run_id = answer.need_text("start.id", str(start.id))
        if holds_secret(run_id):
            raise answer.misfit("start.id holds a secret, which is never stored")
        run = Run(run_id, handle=self.handle_of(submission) | _kept(answer, start.keep))
        if exists:  # What is taken may be something else, such as a date.
            try:
                self.poll(run)
            except RunMissing:
                # If the table is sure of `exists`, the run is only slow to show, or forgotten already.
                if invalid or not start.exists:
                    refusal = BadRequest if invalid else Refused
                    raise refusal(f"{_CONFLICT}. {answer.reply.describe(answer.reply.text)}") from None
            except Refused as error:
                raise answer.misfit(f"the run exists, but cannot be polled: {error}") from None
        return run

    def find(self, submission: Submission) -> Found | None:
        if not ((listing := self._lookup) and (start := self.settings.start)):
            return None
        self._check_once_is_unchanged(submission)
        marks = values_of(start.references & {"mark", "uuid"}, {}, submission.mark).values()
        runs: dict[str, Run] = {}
        for answer, items in pages(self.calls, listing, self._values_of(listing.references, submission)):
            for item in items:
                run_id = answer.need_text("list.id", listing.id, item)
                text = as_text(answer.read("list.mark", listing.mark, item))
                if any(mark in text for mark in marks):
                    kept = _kept(answer, start.keep | listing.keep, item)
                    runs[run_id] = Run(run_id, handle=self.handle_of(submission) | kept)
        return Found(list(runs.values()), self.memo())

    @retried_exchange
    def polling(self, run: Run) -> Exchange[Status]:
        poll = self.settings.poll
        answer = yield from self.calls.making(poll, _values(run))
        reply = answer.reply
        if answer.holds("poll.missing", poll.missing):
            raise RunMissing(reply.describe(reply.text))
        if reply.status == 404 and not (poll.missing or answer.is_accepted):
            why = reply.describe(reply.text)
            if self.only_watches:
                return Status(State.STARTING, "missing", why)  # What it waits for may not be there yet.
            if answer.is_json:
                raise RunMissing(why)
            raise Refused(f"{why}. That may be a proxy's answer. If it is the service's, set poll.missing")
        answer.check(may_be_a_page="text" in expression(poll.word).names)
        word = answer.need_text("poll.word", poll.word)
        status = Status(poll.states.by_word.get(word.lower()), word, raw=answer)
        if _has_ended(status) and reply.body.strip() and answer.is_unreadable_for(poll.word):
            raise answer.misfit("poll.word reads body, but it is not JSON")
        status.url = _text(answer.read("poll.url", poll.url))
        if status.state not in (State.RUNNING, State.SUCCEEDED):
            status.message = _text(answer.read("poll.message", poll.message))
            status.code = _text(answer.read("poll.code", poll.code))
        return status

    @property
    def survey_from(self) -> int | None:
        listing = self._whole_list
        has_words = listing and (listing.word or expression(self.settings.poll.word).names == {"body"})
        return _SURVEY_FROM if has_words and not self.only_watches else None

    def survey(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        """An ending is left to `poll`, since a list may lack the field that marks a failure."""
        assert self._whole_list
        listing, wanted = self._whole_list, {run.id for run in runs}
        statuses = {}
        for answer, items in islice(pages(self.calls, listing, {}), max(len(runs) // 2, 1)):
            for item in items:
                if (run_id := as_text(answer.read("list.id", listing.id, item))) in wanted:
                    wanted.remove(run_id)
                    if status := self._listed_status(listing, answer, item):
                        statuses[run_id] = status
            if not wanted:
                break
        return statuses

    def _listed_status(self, listing: Listing, answer: Answer, item: Any) -> Status | None:
        poll = self.settings.poll
        text = listing.word or poll.word
        # An item of another shape would get the `else` of a word such as `'done' if body.done else 'busy'`.
        if not any(_has(item, path[1:]) for path in expression(text).paths):
            return None
        word = as_text(answer.read("list.word", text, item))
        state = poll.states.by_word.get(word.lower())
        if state not in (State.STARTING, State.RUNNING):
            return None
        url, message = (
            _text(answer.read(f"poll.{key}", getattr(poll, key), item)) for key in ("url", "message")
        )
        return Status(state, word, message, url)

    @property
    def can_cancel(self) -> bool:
        return bool(self.settings.cancel) or self.only_watches

    def cancel(self, run: Run) -> bool:
        if not self.settings.cancel:
            return self.only_watches
        if self.settings.cancel.poll_first and self._is_over(run):
            return True
        try:
            self.calls.make(self.settings.cancel, _values(run)).check()
        except Refused:
            # Services refuse in many ways to stop a run that is over. A wrong path is refused as well.
            if not self._is_over(run):
                raise
        return True

    def _is_over(self, run: Run) -> bool:
        try:
            return _has_ended(self.poll(run))
        except RunMissing:
            return True

    def outputs(self, run: Run, status: Status) -> Json:
        wanted, answer = self.settings.poll.outputs, status.raw
        if isinstance(wanted, dict):
            return {name: answer.need(f"poll.outputs.{name}", text) for name, text in wanted.items()}
        if self.settings.outputs:
            value = self._detail("outputs", self.settings.outputs, run)
        else:
            value = answer.need("poll.outputs", wanted) if wanted else None
        return value if isinstance(value, dict) else {} if value is None else {"result": value}

    def cause(self, run: Run, status: Status) -> str:
        tail: list[str] = []
        log = self.settings.log
        if self.settings.cause:
            with suppress(ServiceError):
                tail = _lines(self._detail("cause", self.settings.cause, run))
        # The end of a log that comes in pages may be any number of calls away.
        elif log and not status.message and "offset" not in log.references:
            with suppress(ServiceError):
                lines, rest = self._log_after(run, 0)
                tail = [*lines[-_TAIL_LINES:], *filter(None, [rest])]
        return "\n".join([super().cause(run, status), *tail])

    @retried
    def _detail(self, key: str, detail: Detail, run: Run) -> Any:
        answer = self.calls.make(detail, _values(run))
        answer.check()
        return answer.need(f"{key}.value", detail.value)

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        offset = cursor or 0
        lines, rest = self._log_after(run, offset)
        # Half a line may be half a secret, so it waits for its end or the run's.
        if rest and not lines and _has_ended(self.poll(run)):
            lines, rest = self._log_after(run, offset)
            lines += filter(None, [rest])
        return LogPage(lines, offset + len(lines))

    @retried
    def _log_after(self, run: Run, offset: int) -> tuple[list[str], str]:
        """The whole lines after that many, and what follows them."""
        if not (log := self.settings.log):
            return [], ""
        answer = self.calls.make(log, {**_values(run), "offset": offset})
        if answer.reply.status == 404 and not _has_ended(self.poll(run)):
            return [], ""
        answer.check()
        text = answer.need("log.text", log.text)
        if isinstance(text, list):
            lines, rest = list(map(as_text, text)), ""
        elif isinstance(text, str):
            *lines, rest = text.replace("\r\n", "\n").split("\n")
        else:
            raise answer.misfit(f"log.text = {log.text!r} gives neither text nor a list")
        if "offset" in log.references:
            return lines, rest
        return lines[offset:], rest if offset <= len(lines) else ""

    def handle_of(self, submission: Submission) -> Json:
        return self._values_of(self.settings.run_references, submission)

    def _values_of(self, names: Iterable[str], submission: Submission) -> Json:
        return values_of(names, self._with_defaults(submission.spec), submission.mark)

    def _body(self, start: Start, submission: Submission) -> Json | None:
        if start.call.startswith("GET "):
            return None
        spec = self._with_defaults(submission.spec)
        return {key: value for key, value in spec.items() if key not in start.omit}

    def _with_defaults(self, spec: Json) -> Json:
        start = self.settings.start
        return merged(fill_json(start.defaults, {}), spec) if start else spec


def _kept(answer: Answer, keep: Mapping[str, str], item: Any = None) -> Json:
    """The run exists, so a value that cannot be had or stored fails only the calls that need it."""
    kept = {}
    for name, text in keep.items():
        with suppress(ServiceError):
            value = answer.read(f"keep.{name}", text, item)
            if len(as_text(value)) <= _MOST_KEPT_CHARACTERS and not holds_secret(as_text(value)):
                kept[f"keep.{name}"] = value
    return kept


def _values(run: Run) -> Values:
    return {**run.handle, "id": run.id}


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def _lines(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}: {as_text(part)}" for name, part in value.items() if part is not None]
    return [as_text(part) for part in (value if isinstance(value, list) else [value]) if part is not None]


def _has(item: Any, path: tuple[str | int, ...]) -> bool:
    try:
        return value_at(item, path) is not None
    except MissingPath:
        return False


def _has_ended(status: Status) -> bool:
    return bool(status.state and status.state.ended)
