"""What the routes of the pages and of the API take."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Depends, Path, Request
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from jobworker.client.async_client import AsyncClient
from jobworker.errors import InvalidOption
from jobworker.job import State
from jobworker.operations.filters import named_states
from jobworker.settings import Table
from jobworker.store.workflows import WorkflowState
from jobworker.web.bulk import BulkOperations


async def _operations(request: Request) -> BulkOperations:
    client: AsyncClient = request.app.state.client
    return BulkOperations(client, request.state.caller)


Allowed = Annotated[BulkOperations, Depends(_operations)]
Id = Annotated[str, Path(), AfterValidator(unquote)]


def _restore_plus(time: str) -> str:
    """The `+` of an offset arrives as a space, unless the caller has escaped it."""
    return re.sub(r"(?<=T)([\d:.]+) (?=\d\d:?\d\d$)", r"\1+", time)


When = Annotated[str, AfterValidator(_restore_plus)]


def _check_state(name: str) -> str:
    """Pydantic would complain once for each side of the union."""
    return named_states(name).pop()


Outcome = Annotated[State | Literal["skipped"], BeforeValidator(_check_state)]


class Input(Table):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a model that is built late.


class _Filters(Input):
    label: list[str] = Field([], max_length=32)
    """Only with this label, written as `KEY=VALUE`. Repeatable."""
    name: str = ""
    key: str = ""
    since: When = ""
    """Only those created since: a duration such as `6h`, or a time in ISO 8601."""
    until: When = ""
    """Only those created before this."""
    ended_since: When = ""
    """Only those that have ended since this."""

    def filters(self) -> dict[str, Any]:
        """As the client takes them. An empty field of a form is no filter."""
        given = self.model_dump(exclude={"label", "limit"}) | {"labels": read_labels(self.label)}
        return {name: value for name, value in given.items() if value}


class _Listing(_Filters):
    cursor: str = ""
    """The `next` of the page before."""
    limit: int = Field(100, ge=1, le=1000)


class JobFilters(_Filters):
    state: list[Outcome] = Field([])
    """Only in this state. Repeatable."""
    connection: list[str] = Field([], max_length=100)
    """Only of this connection. Repeatable."""
    search: str = Field("", max_length=500)
    """A part of the name, the key, the id, the cause, or the id of an attempt's run."""
    cause: str = Field("", max_length=500)
    """A part of the error, its code or its kind."""
    failed_with: str = Field("", max_length=500)
    """A group of a report by cause: some attempt failed with just this code or kind."""
    without: str = Field("", max_length=500)
    """Only jobs that lack this: `name`, or `label:NAME`."""


class JobQuery(_Listing, JobFilters):
    pass


class WorkflowQuery(_Listing):
    state: WorkflowState | None = None


def read_labels(pairs: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not equals or labels.setdefault(key, value) != value:
            raise InvalidOption(f"label {pair!r}: write KEY=VALUE, such as team=data, and each key once")
    return labels
