"""What is stored beside a job's record, and what becomes of a part that is damaged."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import msgspec

from jobworker.errors import JobNotFound, ScriptError
from jobworker.job import UNAVAILABLE, Change, Json, Stray
from jobworker.store.records import decode_record
from jobworker.store.scripts import Subject, Text, script

log = logging.getLogger(__name__)

Part = Literal["spec", "outputs", "after_names", "item", "history", "attempts", "strays"]

_JOBS_A_CALL = 1000
# A repair leaves this in the place of a damaged entry, since scripts find an attempt by its place.
_BLANK = b"null"
_DOCTOR = "Run `jobworker doctor --store`."
DAMAGED_OUTPUTS = {UNAVAILABLE: "what Redis holds of them is damaged. See `jobworker doctor --store`"}


def _decode_object(text: bytes) -> Json:
    """The standard library reads it, as it wrote it."""
    return msgspec.convert(json.loads(text), Json)


_DECODERS: Mapping[Part, Callable[[bytes], Any]] = {
    "spec": _decode_object,
    "outputs": _decode_object,
    "after_names": partial(msgspec.json.decode, type=dict[str, str]),
    "item": _decode_object,
    "history": msgspec.json.Decoder(Change).decode,
    "attempts": decode_record,
    "strays": msgspec.json.Decoder(Stray).decode,
}


class _Stored(msgspec.Struct):
    exists: bool
    texts: list[Text] = []
    """One empty text if the key has the wrong type."""


class Parts(Subject):
    def value(self, job_id: str, part: Part, slice_number: int | None = None) -> Json:
        """A damaged one never passes for an empty one: outputs are unavailable, and the rest an error."""
        values, damaged = self._of_one(job_id, part, slice_number)
        if damaged and part == "outputs":
            return dict(DAMAGED_OUTPUTS)
        if damaged:
            raise ScriptError(f"job {job_id}: Redis holds a damaged value for its {part}. {_DOCTOR}")
        return values[0] if values else {}

    def values(self, ids: Sequence[str], part: Part) -> Iterator[Json | None]:
        """In order, and read as they are needed. `None` for one that is damaged or gone."""
        for stored in self._stored(ids, part):
            values, _ = decode_entries(part, stored.texts)
            yield values[0] if values and stored.exists else None

    def outputs(self, ids: Sequence[str]) -> Iterator[Json]:
        """In order. Those of a job that is gone count as damaged."""
        for stored in self._stored(ids, "outputs"):
            values, damaged = decode_entries("outputs", stored.texts)
            yield dict(DAMAGED_OUTPUTS) if damaged or not stored.exists else values[0] if values else {}

    def entries(self, job_id: str, part: Part) -> list[Any]:
        """Without those that are damaged, so that the rest can still be shown."""
        entries, damaged = self._of_one(job_id, part)
        if damaged:
            log.error("job %s: damaged entries of its %s are left out. %s", job_id, part, _DOCTOR)
        return entries

    def damaged(self, ids: Sequence[str], part: Part) -> Iterator[tuple[str, int]]:
        """Each damaged entry, as its job's id and its index."""
        for job_id, texts in self._of_many(ids, part):
            yield from ((job_id, index) for index in decode_entries(part, texts)[1])

    def blank(self, job_id: str, part: Literal["history", "attempts"], index: int) -> None:
        self._blank_entry(job_id, part, index, Text(_BLANK))

    def _of_many(self, ids: Sequence[str], part: Part) -> Iterator[tuple[str, list[Text]]]:
        found = zip(ids, self._stored(ids, part), strict=True)
        return ((id, stored.texts) for id, stored in found if stored.exists)

    def _stored(self, ids: Sequence[str], part: Part) -> Iterator[_Stored]:
        while ids:
            yield from (found := self._read_parts(ids[:_JOBS_A_CALL], part))
            ids = ids[len(found) :]

    def _of_one(
        self, job_id: str, part: Part, slice_number: int | None = None
    ) -> tuple[list[Any], list[int]]:
        [stored] = self._read_parts([job_id], part, slice_number)
        if not stored.exists:
            raise JobNotFound.named(job_id)
        return decode_entries(part, stored.texts)

    @script("jobs/read_parts", "read")
    def _read_parts(self, ids: Sequence[str], part: Part, slice: int | None = None) -> list[_Stored]:
        """For as many of the jobs as fit into the reply.

        `slice` says whose spec to read. By default, the job's present slice.
        """

    @script("jobs/blank_entry")
    def _blank_entry(self, id: str, part: Part, index: int, blank: Text) -> None: ...


def decode_entries(part: Part, texts: Sequence[bytes]) -> tuple[list[Any], list[int]]:
    """Those that can be read, and the indexes of those that are damaged."""
    entries, damaged = [], []
    for index, text in enumerate(texts):
        try:
            entries.append(_DECODERS[part](text))
        except (ValueError, RecursionError):
            if not (text == _BLANK and part in ("history", "attempts")):
                damaged.append(index)
    return entries, damaged
