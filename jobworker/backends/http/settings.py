"""The table of an `http` connection."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from jobworker.backends.http.templates import REFERENCE
from jobworker.errors import suggest
from jobworker.job import State
from jobworker.redaction import conceal, names_a_credential
from jobworker.settings import ConnectionSettings, Duration, HttpUrl, Secret, Table, TextOrSecret, one_or_many
from jobworker.settings.headers import Headers
from jobworker.spec.expressions import parse
from jobworker.spec.params import as_text
from jobworker.spec.references import strings_in

_CALL = re.compile(r"(GET|POST|PUT|PATCH|DELETE) +(/|\$\{(id|keep\.[^{}]+)\})[^\s#]*")
_REPLY = ("status", "headers", "body", "text")
_OF_A_JOB = ("mark", "uuid", "spec.PATH", "null")
_OF_A_RUN = (*_OF_A_JOB, "id", "keep.NAME")
_USUALLY_CODE = ("args", "cmd", "code", "command", "commands", "entrypoint", "query", "script", "sql")
_ONCE = (
    'Write "token" if the service takes an idempotency token, "id" if it lets you choose the run\'s id, '
    '"find" if `list` shows the mark, or "never"'
)


def _as_written(value: object) -> object:
    return as_text(value) if isinstance(value, int | float) else value


OfReply = Annotated[str, AfterValidator(lambda text: parse(text, _REPLY).text)]
OfItem = Annotated[str, AfterValidator(lambda text: parse(text, ("body", "item")).text)]
_Word = Annotated[str, BeforeValidator(_as_written, json_schema_input_type=str | int | bool)]
_Words = Annotated[tuple[_Word, ...], BeforeValidator(one_or_many)]
_Parameter = Annotated[
    TextOrSecret, BeforeValidator(_as_written, json_schema_input_type=TextOrSecret | int | bool)
]


class Call(Table):
    may_use: ClassVar[Collection[str]] = _OF_A_RUN

    call: str
    """The method and the path under `url`, such as "GET /jobs/${id}"."""
    query: dict[str, _Parameter] = Field(default_factory=dict, repr=False)
    """The query's parameters. A value is text or a secret."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """Headers for this call alone."""
    json_: dict[str, JsonValue] | None = Field(
        default=None, alias="json", description="The body. In `start`, it is merged over the spec."
    )
    accept: tuple[Annotated[int, Field(ge=100, le=599)], ...] = ()
    """The HTTP statuses, other than 2xx, that are answers and not failures."""

    @field_validator("call")
    @classmethod
    def _a_method_and_a_path(cls, call: str) -> str:
        if not _CALL.fullmatch(call.strip()):
            raise ValueError(
                'must be a method and a path under url, such as "GET /jobs/${id}". '
                'For a URL from a reply, write "GET ${id}" or "GET ${keep.NAME}"'
            )
        return " ".join(call.split())

    @model_validator(mode="after")
    def _known_references(self) -> Self:
        for text in self._templates:
            if "${" in REFERENCE.sub("", text):
                raise ValueError("a ${ is not closed. End it with }")
        for name in sorted(self.references):
            general = re.sub(r"^keep\..+", "keep.NAME", re.sub(r"^spec\..+", "spec.PATH", name))
            if general not in self.may_use:
                raise ValueError(f"this call has no ${{{name}}}. {suggest(name, self.may_use)}")
        if found := re.search(r"(?<!\$)\{(\w+)\}", self.call):
            raise ValueError(f"call: write ${{{found[1]}}}, with a dollar sign")
        return self

    @model_validator(mode="after")
    def _credentials_are_masked(self) -> Self:
        for place, text in strings_in({"query": self.query, "json": self.json_}):
            if place[-1] in ("env", "file") and names_a_credential(str(place[-2])):
                key = ".".join(map(str, place[:-1]))
                raise ValueError(f"{key}: a secret cannot go in a body. Send it in headers or query")
            if names_a_credential(str(place[-1])) and "${" not in text:
                conceal(text, lasting=True)
        return self

    @property
    def _templates(self) -> list[str]:
        return [text for _, text in strings_in([self.call, self.query, self.headers, self.json_])]

    @cached_property
    def references(self) -> frozenset[str]:
        return frozenset(name for text in self._templates for name in REFERENCE.findall(text))


class Start(Call):
    may_use = _OF_A_JOB

    once: Literal["token", "id", "find", "never"]
    """How a lost reply is kept from making a second run. With "never", the job then waits for a person."""
    forgets_after: Duration | None = None
    """How soon the service may forget a token, an id or a run. No start call is repeated later."""
    id: OfReply | None = None
    """The run's id. With once = "id" it is the mark, so leave this out."""
    exists: OfReply | None = None
    """Whether the reply says that this attempt has its run already. With once = "id", by default a 409."""
    invalid: OfReply | None = None
    """Whether the reply finds fault with the spec itself, so that no copy of the call can have made a run."""
    keep: dict[str, OfReply] = Field(default_factory=dict)
    """Values from the reply that later calls need, as ${keep.NAME}."""
    defaults: dict[str, JsonValue] = Field(default_factory=dict)
    """What a spec is taken to have where it says nothing. "${null}" stands for null."""
    omit: tuple[str, ...] = ()
    """Keys of the spec that are not for the body, such as one that goes in the path."""

    @model_validator(mode="before")
    @classmethod
    def _once_is_stated(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("once") not in ("token", "id", "find", "never"):
            raise ValueError(f"once must say how a lost reply is kept from making a second run. {_ONCE}")
        return values

    @model_validator(mode="after")
    def _once_can_be_kept(self) -> Self:
        if self.once != "never" and not self.references & {"mark", "uuid"}:
            raise ValueError(
                f'once = "{self.once}" needs ${{mark}} or ${{uuid}} in call, query, headers or json'
            )
        if self.once == "id" and self.references >= {"mark", "uuid"}:
            raise ValueError('with once = "id", ${mark} or ${uuid} is the run\'s id. Use one, not both')
        # After a lost reply only the mark is known, and a poll for another id would call the run lost.
        if self.once == "id" and self.id:
            raise ValueError(
                'with once = "id", the run\'s id is the mark. Remove id, and put any prefix in the other '
                'calls, as in "GET /queues/main/${id}"'
            )
        if self.once != "id" and not self.id:
            raise ValueError('id is required. Say where the reply has the run\'s id, as in id = "body.id"')
        # A spec's own value would take the place of a mark there.
        if any("${" in text and text != "${null}" for _, text in strings_in(self.defaults)):
            raise ValueError("defaults may hold no reference but ${null}. Put the others in json")
        return self


class States(Table):
    starting: _Words = ()
    running: _Words = ()
    succeeded: _Words = Field(min_length=1)
    failed: _Words = ()
    cancelled: _Words = ()
    timed_out: _Words = ()

    @cached_property
    def by_word(self) -> dict[str, State]:
        states: dict[str, State] = {}
        for name in States.model_fields:
            for word in getattr(self, name):
                if (other := states.setdefault(word.lower(), State(name))) != name:
                    raise ValueError(f"{word!r} is under both {other} and {name}. Remove one")
        return states

    @model_validator(mode="after")
    def _each_word_once(self) -> Self:
        _ = self.by_word
        return self


class Poll(Call):
    word: OfReply
    """The service's status word, such as "body.status"."""
    states: States
    """The words for each state, in any case. Any other word counts as running."""
    message: OfReply | None = None
    """Why the run failed, or what it waits for."""
    code: OfReply | None = None
    """The service's code for a failure, which `retry_on` can name."""
    url: OfReply | None = None
    """The run's page, for people."""
    outputs: OfReply | dict[str, OfReply] | None = None
    """The job's outputs: an expression, or a table of them."""
    missing: OfReply | None = None
    """Whether the reply says that there is no such run. By default, a 404 with a body of JSON."""

    @field_validator("outputs", mode="before")
    @classmethod
    def _one_complaint(cls, outputs: Any) -> Any:
        """A union would report a mistake once for each of its members."""
        for _, text in strings_in(outputs):
            parse(text, _REPLY)
        return outputs


class Cancel(Call):
    poll_first: bool = False
    """Makes the call only if a poll shows an active run. For a call that would harm an ended one."""


class Detail(Call):
    value: OfReply
    """What to take from the reply."""


class Listing(Call):
    may_use = (*_OF_A_JOB, "next", "offset")

    items: OfReply
    """The list of runs. In `id`, `mark`, `word` and `keep`, `body` is one of them."""
    id: OfItem = "body.id"
    """A run's id."""
    mark: OfItem | None = None
    """The text that holds a run's mark, for once = "find"."""
    word: OfItem | None = None
    """A run's status word, if it is not where `poll` finds it."""
    keep: dict[str, OfItem] = Field(default_factory=dict)
    """The values of start's `keep`, if they are not where `start` finds them."""
    next: OfReply | None = None
    """The next page's URL, or the call's ${next}. It is null or empty on the last page."""

    @model_validator(mode="after")
    def _pages_can_be_turned(self) -> Self:
        elsewhere = [self.call, self.headers, self.json_, [v for v in self.query.values() if v != "${next}"]]
        if any("${next}" in text for _, text in strings_in(elsewhere)):
            raise ValueError('${next} must be a whole parameter, as in query = { after = "${next}" }')
        if "next" in self.references and not self.next:
            raise ValueError('next is required with ${next}, as in next = "body.next_page_token"')
        return self


class Log(Call):
    may_use = (*_OF_A_RUN, "offset")

    text: OfReply = "text"
    """The log, as text or as a list of lines. With ${offset} in the call, what follows that many lines."""


class Verify(Call):
    may_use = ()


class HttpSettings(ConnectionSettings):
    url: HttpUrl
    """Where the service answers. Each call's path is added to it."""
    token: Secret | None = None
    """Sent as a bearer token."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """More headers for each call. A value is text or a secret."""
    start: Start | None = Field(None, examples=[{"call": "POST /jobs", "once": "never", "id": "body.id"}])
    """The call that makes a run. Without it, a job only waits for its poll to say that it has ended."""
    poll: Poll = Field(
        examples=[
            {
                "call": "GET /jobs/${id}",
                "word": "body.status",
                "states": {"succeeded": ["done"], "failed": ["broken"], "cancelled": ["stopped"]},
            }
        ]
    )
    """The call that tells a run's status."""
    cancel: Cancel | None = Field(None, examples=[{"call": "DELETE /jobs/${id}"}])
    """The call that stops a run. Without it, a run is followed to its own end."""
    list: Listing | None = None
    """The call that lists runs, for bulk polls and lookups."""
    log: Log | None = None
    """The call that gives a run's log."""
    outputs: Detail | None = None
    """The call that gives a run's outputs, if the poll does not."""
    cause: Detail | None = None
    """The call that says more of why a run failed."""
    verify: Verify | None = None
    """A harmless call with which `jobworker doctor` tries the credentials. By default, `list`."""
    required: tuple[str, ...] = ()
    """The keys that every spec must have."""
    code: tuple[str, ...] = (*_USUALLY_CODE, "statement", "statements")
    """The keys of a spec, at any depth, whose text the service runs. References are kept out of them."""
    expands: tuple[str, ...] = ()
    """The keys of a spec under which the service expands $NAME. An output with such text is refused there."""
    infrastructure: tuple[str, ...] = ()
    """The values of poll's `code` that are no fault of the job's."""
    throttled: OfReply | None = None
    """Whether a refusal other than a 429 only asks for the call to be made later."""

    @property
    def run_calls(self) -> tuple[Call, ...]:
        return tuple(filter(None, (self.poll, self.cancel, self.log, self.outputs, self.cause)))

    @property
    def run_references(self) -> frozenset[str]:
        """What the calls about a run refer to."""
        return frozenset().union(*(call.references for call in self.run_calls))

    @field_validator("start", "cancel", "list", "log", "outputs", "cause", "verify", mode="before")
    @classmethod
    def _a_table(cls, table: Any) -> Any:
        if isinstance(table, str):
            raise ValueError('must be a table, such as { call = "GET /jobs" }')
        return table

    @model_validator(mode="after")
    def _the_calls_fit_together(self) -> Self:
        if re.search("[?#]", self.url):
            raise ValueError("url must have no query. Put its parameters in each call's query")
        if self.token and "authorization" in map(str.lower, self.headers):
            raise ValueError("token and headers.Authorization would be the same header. Remove one")
        if any("${" in text for _, text in strings_in(self.headers)):
            raise ValueError(
                'headers: ${...} is only for a call\'s own headers. For a variable, write { env = "NAME" }'
            )
        if self.outputs and self.poll.outputs:
            raise ValueError("outputs and poll.outputs would both give the outputs. Remove one")
        if self.start and self.start.once == "find" and not (self.list and self.list.mark):
            raise ValueError('start.once = "find" needs a list table with mark, as in mark = "body.name"')
        for name in sorted(self.run_references):
            kept = self.start.keep if self.start else {}
            if name.startswith("keep.") and name[5:] not in kept:
                raise ValueError(f"${{{name}}} is not in start.keep. {suggest(name[5:], kept)}")
        for key, call in {"poll": self.poll, "cancel": self.cancel, "outputs": self.outputs}.items():
            if self.start and call and not call.references:
                raise ValueError(f"{key}.call does not say which run it is about. Put ${{id}} in it")
        return self
