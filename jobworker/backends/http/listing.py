"""Reads a service's list of runs, page by page."""

from collections.abc import Iterator
from typing import Any

from jobworker.backends.http.calls import Answer, Calls
from jobworker.backends.http.settings import Listing
from jobworker.backends.http.templates import Values
from jobworker.errors import Refused, Unavailable
from jobworker.http import retried

_MOST_PAGES = 200


def pages(calls: Calls, listing: Listing, values: Values) -> Iterator[tuple[Answer, list[Any]]]:
    """It ends only after the last page, and raises if it cannot get there."""
    call, offset = listing, 0
    cursors: list[Any] = []
    for _ in range(_MOST_PAGES):
        answer, items = _page(calls, call, {**values, "offset": offset})
        yield answer, items
        offset += len(items)
        if not listing.next:
            if not (items and "offset" in listing.references):
                return
            continue
        cursor = answer.read("list.next", listing.next)
        if cursor is None or cursor is False or cursor == "":
            return
        if "offset" in listing.references:
            continue
        if cursor in cursors:
            raise answer.misfit("list.next leads back to an earlier page")
        cursors.append(cursor)
        values = {**values, "next": cursor}
        if "next" not in listing.references:
            if not (isinstance(cursor, str) and cursor.startswith(("http://", "https://", "/"))):
                raise answer.misfit('list.next gives no URL. Pass it on, as in query = { after = "${next}" }')
            # The URL has the query already, but for a secret, which a service would not repeat.
            secrets = {name: value for name, value in listing.query.items() if not isinstance(value, str)}
            call = listing.model_copy(
                update={"call": f"{listing.call.split()[0]} ${{next}}", "query": secrets}
            )
    raise Unavailable(
        f"the list of runs has over {_MOST_PAGES} pages. Ask for larger ones, have the call filter by "
        '${mark}, or set start.once = "never"'
    )


@retried
def _page(calls: Calls, call: Listing, values: Values) -> tuple[Answer, list[Any]]:
    try:
        answer = calls.make(call, values)
        answer.check()
    except Refused as error:  # That would fail the job, for a fault of the table's.
        raise Unavailable(f"the runs cannot be listed: {error}") from None
    items = answer.need("list.items", call.items)
    if not isinstance(items, list) or None in items:
        raise answer.misfit(f"list.items = {call.items!r} gives no list of runs")
    return answer, items
