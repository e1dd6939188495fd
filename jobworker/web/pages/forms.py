"""Reads the filters of a page, which a form has put in its address. A mistake in them keeps the page."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Self, get_origin

from fastapi import HTTPException, Request
from pydantic import ValidationError

from jobworker.errors import InvalidOption, suggest
from jobworker.operations.filters import Times
from jobworker.web.pages.rendering import same_page_but, zone_of
from jobworker.web.parameters import Input


class Form(Input):
    _mistake: str = ""
    _unknown: list[str]

    def check(self) -> None:
        """Raises what is wrong with the values, for the page to show in place of its results."""
        if self._mistake:
            raise InvalidOption(self._mistake)

    @property
    def unknown(self) -> list[str]:
        """A sentence for each parameter that is no filter."""
        return self._unknown

    @classmethod
    async def read(cls, request: Request) -> Self:
        fields, query = cls.model_fields, request.query_params
        given: dict[str, Any] = {}
        for name in fields.keys() & query.keys():
            if values := list(filter(None, query.getlist(name))):  # A browser also sends the empty fields.
                given[name] = values if get_origin(fields[name].annotation) is list else values[-1]
        given |= _with_offsets(request, given)
        try:
            form = cls.model_validate(given)
        except ValidationError as error:
            faults = {fault["loc"][0]: fault["msg"].removeprefix("Value error, ") for fault in error.errors()}
            form = cls.model_validate({name: given[name] for name in given if name not in faults})
            form._mistake = "; ".join(f"{name}: {fault}" for name, fault in faults.items())
        form._unknown = [
            f"There is no filter {name!r}, so it is left out. {suggest(name, fields)}"
            for name in list(query)[:20]
            if name not in fields and not name.startswith("utm_")
        ]
        return form


def _with_offsets(request: Request, given: dict[str, Any]) -> dict[str, str]:
    """A typed time is in the page's zone. The address gets its offset, to mean the same when it is shared."""
    zone, times = zone_of(request), {}
    for name in given.keys() & Times.__annotations__:
        with suppress(ValueError):
            time = datetime.fromisoformat(given[name].strip())
            if not time.tzinfo:
                times[name] = time.replace(tzinfo=zone).isoformat()
    if times and "zone" in request.cookies:
        raise HTTPException(307, headers={"Location": same_page_but(request, **times)})
    return times
