"""The options of `submit`."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WithJsonSchema

from jobworker.errors import InvalidOption
from jobworker.job import When
from jobworker.settings import Dimensions, Duration, PositiveDuration, Table, explain
from jobworker.spec.after import ids_by_name
from jobworker.spec.on_end import check_on_end

MAX_QUESTION = 2000
_RETRY_POLICY = {"retry_on", "retry_backoff", "retry_max_delay", "repair"}

_Text = Annotated[str, Field(min_length=1, max_length=500, strict=True)]
Labels = Annotated[dict[_Text, Annotated[str, Field(max_length=500, strict=True)]], Field(max_length=32)]


class SliceOptions(Table):
    """One way to run a job. What it leaves out is the job's own."""

    connection: str | None = None
    spec: Any = None
    dimensions: Dimensions = ()
    wait: PositiveDuration | None = None
    """How long to wait for a run on it. After the last slice's wait, the job times out."""


def _all_but_the_last_wait(slices: list[SliceOptions]) -> list[SliceOptions]:
    if any(way.wait is None for way in slices[:-1]):
        raise ValueError("each slice but the last needs a wait, or the next would never be tried")
    return slices


Slices = Annotated[
    list[SliceOptions], Field(min_length=1, max_length=8), AfterValidator(_all_but_the_last_wait)
]


def _check_retry_on(given: Any) -> Any:
    if given in ("any", "infrastructure"):
        return given
    if not (isinstance(given, list | tuple) and 0 < len(given) <= 50):
        raise ValueError('must be "any", "infrastructure", or a list of 1 to 50 error codes')
    for code in given:
        if not (isinstance(code, str) and 0 < len(code) <= 100 and code.isprintable()):
            raise ValueError("each error code must be text of up to 100 characters")
        if code == "any":
            raise ValueError('"any" stands alone, not in a list')
        if code != "infrastructure" and code.islower() and code.startswith("infra"):
            raise ValueError(f"{code!r} is no error code. Did you mean 'infrastructure'?")
    return given


RetryOn = Annotated[Literal["any", "infrastructure"] | list[str], BeforeValidator(_check_retry_on)]

Signature = Annotated[
    Any, AfterValidator(check_on_end), WithJsonSchema({"type": "object", "required": ["task"]})
]

After = Annotated[
    dict[_Text, str], BeforeValidator(ids_by_name, json_schema_input_type=str | list[str] | dict[str, str])
]


class Options(Table):
    key: _Text | None = None
    """The same connection and key give the same job, while it is retained."""
    on_existing: Literal["return", "rerun"] = "return"
    """With a key that is taken: return that job, or run it again if it ended badly."""
    run_timeout: PositiveDuration | None = None
    """Stop an attempt this long after its submission."""
    deadline: PositiveDuration | None = None
    """Give up on the job after this long, queueing and retries included."""
    warn_after: PositiveDuration | None = None
    """Tell the sinks that ask for it if the job has not ended this long after its submit. It goes on."""
    retries: int = Field(default=0, ge=0, le=1000, strict=True)
    """How often to repeat an attempt that failed or timed out remotely."""
    retry_delay: Duration = 10.0
    """The wait before each retry."""
    retry_on: RetryOn = "any"
    """Which failures use a retry: any, the infrastructure's, or those with these error codes."""
    retry_backoff: float = Field(default=1.0, ge=1, le=100, strict=True)
    """Each wait before a retry is this many times the last."""
    retry_max_delay: PositiveDuration | None = None
    """The longest wait before a retry."""
    repair: bool = Field(default=False, strict=True)
    """Have a retry run only the failed parts again, where the service can."""
    poke_interval: PositiveDuration | None = None
    """Makes it a sensor: a failed attempt means "not yet", and is repeated after this long."""
    priority: int = Field(default=0, ge=-(10**9), le=10**9, strict=True)
    """A higher priority goes first."""
    delay: Duration = 0.0
    """The wait before the first attempt."""
    after: After | None = None
    """The jobs to wait for: an id, a list of them, or ids by the names that `${after.NAME...}` uses."""
    when: When = "succeeded"
    """How the jobs of `after` must end. With `always`, a cancel of its workflow leaves it to run."""
    approval: Annotated[str, Field(min_length=1, max_length=MAX_QUESTION, strict=True)] | None = None
    """A question. The job waits until somebody approves or rejects it."""
    name: _Text | None = None
    labels: Labels | None = None
    dimensions: Dimensions = ()
    """What the job needs. Schedulers take jobs by these."""
    slices: Slices | None = None
    """Several ways to run it, tried in order."""
    on_end: Signature | None = None
    """A Celery task to send whenever the job ends, with the job as its first argument."""

    @property
    def names(self) -> Collection[str]:
        """What its spec may refer to."""
        return self.after or ()

    def check_effect(self) -> None:
        """Refuse an option that does nothing without another. `retries=0` and `after=[]` count as meant."""
        if self.when != "succeeded" and self.after is None:
            raise InvalidOption("when needs after, or the job would start at once. Name the jobs to wait for")
        if (given := self.model_fields_set) and "retries" not in given:
            for name in sorted(given & _RETRY_POLICY):
                if getattr(self, name) != Options.model_fields[name].default:
                    raise InvalidOption(f"{name} does nothing without retries. Say how many")


def read_options(values: Mapping[str, Any], kind: type[Options] = Options) -> Options:
    try:
        return kind.model_validate({name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        raise InvalidOption(f"wrong option: {explain(error)}") from None


def read_remote_id(remote_id: str | int) -> str:
    text = str(remote_id).strip()
    if not (text.strip(".") and text.isprintable() and len(text) <= 500):
        raise InvalidOption(f"{text[:500]!r} is not a run's id. Copy it from the service's console.")
    return text
