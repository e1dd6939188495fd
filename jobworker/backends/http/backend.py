"""Starts and follows runs by a connection's table."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from jobworker.backends.base import Backend, Found, LogPage, Request, Run, Status, Submission
from jobworker.backends.http.calls import Answer, Calls, expression
from jobworker.backends.http.listing import pages
from jobworker.backends.http.settings import HttpSettings, Listing, Start
from jobworker.backends.http.spec import Code, needed, values_of
from jobworker.backends.http.templates import Values, fill_json, strings_in
from jobworker.config.presets import merged
from jobworker.errors import BadRequest, InvalidSpec, Refused, RunMissing, ServiceError
from jobworker.http import retried
from jobworker.job import Json, State, mark_of
from jobworker.redaction import holds_secret
from jobworker.spec.expressions import MissingPath, value_at
from jobworker.spec.params import as_text

_ANY_MARK = mark_of("0" * 20, 1)
_TAKEN = "status == 409 and 'html' not in headers.Content-Type"
_SURVEY_FROM = 5
_MOST_KEPT_CHARACTERS = 8000
_TAIL_LINES = 30


class HttpBackend(Backend[HttpSettings]):
    Settings = HttpSettings

    def __init__(self, settings: HttpSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate)
        self.calls, self._code = Calls(settings, self.http), Code(settings)
        start, listing = settings.start, settings.list
        self.idempotent = not start or start.once in ("token", "id")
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
        for path in settings.required:
            needed(spec, path)
        self._code.check(spec)
        if len(as_text(values_of(settings.run_references, spec, _ANY_MARK))) > _MOST_KEPT_CHARACTERS:
            raise InvalidSpec("the parts of the spec that are sent with each poll are too large to keep")
        for call in filter(
            None, (settings.start, settings.poll, settings.cancel, settings.log, self._lookup)
        ):
            stand_ins = dict.fromkeys(call.references, "x")
            self.calls.show(call, stand_ins | values_of(call.references, spec, _ANY_MARK))

    def check_template(self, spec: Json) -> None:
        self._code.check_template(spec)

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
        values = values_of(call.references, submission.spec, submission.mark)
        return self.calls.show(call, values, start and _body(start, submission.spec))

    def verify(self) -> bool:
        if self.settings.verify:
            self.calls.make(self.settings.verify, {}).check()
        elif self._whole_list:
            next(pages(self.calls, self._whole_list, {}))
        return bool(self.settings.verify or self._whole_list)

    def submit(self, submission: Submission) -> Run:
        if not (start := self.settings.start):
            return Run(submission.mark, handle=self.handle_of(submission))
        values = values_of(start.references, submission.spec, submission.mark)
        answer = self.calls.make(start, values, _body(start, submission.spec))
        exists = answer.read("start.exists", start.exists or (_TAKEN if start.once == "id" else None))
        if not exists:
            if answer.read("start.invalid", start.invalid):
                raise BadRequest(answer.reply.describe(answer.reply.text))
            if not answer.is_accepted:
                raise answer.reply.failure()  # Even a redirect may come after the service has acted.
            answer.check()
        chosen = start.once == "id" and (exists or not start.id)
        run_id = (
            values.get("mark") or values["uuid"] if chosen else answer.need_text("start.id", str(start.id))
        )
        if holds_secret(run_id):
            raise answer.misfit("start.id holds a secret, which is never stored")
        run = Run(run_id, handle=self.handle_of(submission) | _kept(answer, start.keep))
        if exists:  # What is taken may be something else, such as a date.
            try:
                self.poll(run)
            except RunMissing:
                raise Refused(answer.reply.describe(answer.reply.text)) from None
            except Refused as error:
                raise answer.misfit(f"the run exists, but cannot be polled: {error}") from None
        return run

    def find(self, submission: Submission) -> Found | None:
        if not ((listing := self._lookup) and (start := self.settings.start)):
            return None
        marks = values_of(start.references & {"mark", "uuid"}, {}, submission.mark).values()
        older = submission.memo["older"] if submission.memo else None
        runs: dict[str, Run] = {}
        values = values_of(listing.references, submission.spec, submission.mark)
        for answer, items in pages(self.calls, listing, values):
            ids = [answer.need_text("list.id", listing.id, item) for item in items]
            for run_id, item in zip(ids, items, strict=True):
                text = as_text(answer.read("list.mark", listing.mark, item))
                if any(mark in text for mark in marks):
                    kept = _kept(answer, start.keep | listing.keep, item)
                    runs[run_id] = Run(run_id, handle=self.handle_of(submission) | kept)
            if listing.newest_first and (older is None or set(older) & set(ids)):
                # Before the create call, this page shows where later lookups may stop.
                return Found(list(runs.values())[::-1], {"older": ids[:20]})
        return Found(list(runs.values())[:: -1 if listing.newest_first else 1])

    @retried
    def poll(self, run: Run) -> Status:
        poll = self.settings.poll
        answer = self.calls.make(poll, _values(run))
        if answer.reply.status not in poll.accept and answer.read("poll.missing", poll.missing):
            why = answer.reply.describe(answer.reply.text)
            if self.only_watches and "missing" not in poll.model_fields_set:
                return Status(State.STARTING, "missing", why)  # What it waits for may not be there yet.
            raise RunMissing(why)
        answer.check(may_be_a_page="text" in expression(poll.word).names)
        word = answer.need_text("poll.word", poll.word)
        status = Status(poll.states.by_word.get(word.lower()), word, raw=answer)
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
        try:
            self.calls.make(self.settings.cancel, _values(run)).check()
        except Refused:
            # Services refuse in many ways to stop a run that is over. A wrong path is refused as well.
            with suppress(RunMissing):
                if not _has_ended(self.poll(run)):
                    raise
        return True

    def outputs(self, run: Run, status: Status) -> Json:
        wanted, answer = self.settings.poll.outputs, status.raw
        if isinstance(wanted, dict):
            return {name: answer.need(f"poll.outputs.{name}", text) for name, text in wanted.items()}
        value = answer.need("poll.outputs", wanted) if wanted else None
        return value if isinstance(value, dict) else {} if value is None else {"result": value}

    def cause(self, run: Run, status: Status) -> str:
        tail: list[str] = []
        log = self.settings.log
        # The end of a log that comes in pages may be any number of calls away.
        if log and not status.message and "offset" not in log.references:
            with suppress(ServiceError):
                lines, rest = self._log_after(run, 0)
                tail = [*lines[-_TAIL_LINES:], *filter(None, [rest])]
        return "\n".join([super().cause(run, status), *tail])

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
        return values_of(self.settings.run_references, submission.spec, submission.mark)


def _body(start: Start, spec: Json) -> Json | None:
    if start.call.startswith("GET "):
        return None
    own = {key: value for key, value in spec.items() if key not in start.omit}
    body: Json = merged(fill_json(start.defaults, {}), own)
    return body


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


def _has(item: Any, path: tuple[str | int, ...]) -> bool:
    try:
        return value_at(item, path) is not None
    except MissingPath:
        return False


def _has_ended(status: Status) -> bool:
    return bool(status.state and status.state.ended)
