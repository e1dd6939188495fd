"""What a job reads of those that it runs after, and its spec with that filled in."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache, partial
from typing import Any

from jobworker.backends.base import Backend
from jobworker.backends.code import check_plain
from jobworker.backends.outputs import first_gap, is_unavailable
from jobworker.errors import InvalidSpec, suggest
from jobworker.job import Json, Record
from jobworker.spec import encode_spec
from jobworker.spec.expressions import Expression, MissingPath, Path, kind_of, value_at
from jobworker.spec.params import as_text
from jobworker.spec.references import ITEM, Place, Reference, fill_after, is_bare, reference_to
from jobworker.store import Store


class Inputs:
    """Gives a value whole, or raises `InvalidSpec`. Of the `ids`, it reads those `referred` to."""

    def __init__(self, store: Store, ids: Mapping[str, str], referred: Iterable[Reference]) -> None:
        self.ids = ids
        names = list({reference.name for reference in referred} - {ITEM})
        self._item = cache(lambda: store.jobs.item(ids[ITEM]))
        found = zip(names, store.jobs.read([ids[name] for name in names]), strict=True)
        self._upstream = {name: snapshot.record for name, snapshot in found if snapshot}
        self._outputs_of = lru_cache(8)(store.jobs.outputs)
        self.read = cache(self._read)
        """For an expression, to which null is a value like any other."""

    @property
    def seen(self) -> list[Record]:
        """The store must find these unchanged, or what was made of them does not count."""
        return list(self._upstream.values())

    def value_of(self, reference: Reference, *, may_be_null: bool = False) -> Any:
        if reference.name == ITEM:  # Its list was read whole, so no part of it is masked.
            value = value_at(self._item(), (reference.field, *reference.path))
            if value is None and not may_be_null:
                raise InvalidSpec(f"{reference} has no value: it is null")
            return value
        if not (record := self._upstream.get(reference.name)):
            raise InvalidSpec(f"{reference} has no value: job {self.ids[reference.name]} is no longer stored")
        if reference.field == "outputs":
            return _output(reference, record, self._outputs_of(record.id), may_be_null)
        value = getattr(record, "outcome" if reference.field == "state" else reference.field)
        if value is None and not may_be_null:
            raise InvalidSpec(
                f"{reference} has no value: job {record.id} ended as {record.outcome} with no run"
            )
        return value

    def _read(self, path: Path) -> Any:
        return self.value_of(reference_to(path, self.ids), may_be_null=True)


def filled_spec(template: Json, inputs: Inputs, backend: Backend[Any]) -> bytes:
    @cache
    def evaluate(expression: Expression) -> Any:
        return expression.strict(inputs.read)

    # A typed value can make its neighbour code, or hold code itself, so each is judged in place.
    shaped = fill_after(template, inputs.ids, str, lambda _, expression: evaluate(expression))
    encode_spec(shaped)
    if (field := backend.privileged(shaped)) and field != backend.privileged(template):
        raise InvalidSpec(f"$value cannot set {field}, which uses a secret of the workers. Write it out")
    is_code = cache(partial(backend.is_code, shaped))

    def as_data(place: Place, value: Any) -> Any:
        if isinstance(value, list):
            return [as_data((*place, index), item) for index, item in enumerate(value)]
        if isinstance(value, dict):
            for key, item in value.items():
                if isinstance(item, str) and is_code((*place, key)):
                    check_plain(key)
                backend.literal(place, key)
            return {key: as_data((*place, key), item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if is_code(place):
            check_plain(value)
        return backend.literal(place, value)

    def typed(place: Place, expression: Expression) -> Any:
        try:
            return as_data(place, evaluate(expression))
        except InvalidSpec as error:
            raise InvalidSpec(f"{expression.text[:200]} cannot be passed on: {error}") from None

    def text_of(reference: Reference) -> Any:
        value, place = inputs.value_of(reference), reference.place
        if not isinstance(value, str) and backend.keeps_types(place) and is_bare(template, place):
            raise InvalidSpec(
                f"{reference} is {kind_of(value)}, and would arrive as text. "
                f'Write {{"$value": "{str(reference)[2:-1]}"}}'
            )
        try:
            return as_data(place, as_text(value))
        except InvalidSpec as error:
            raise InvalidSpec(f"{reference} cannot be passed on: {error}") from None

    spec = fill_after(template, inputs.ids, text_of, typed)
    text = encode_spec(spec)
    backend.check(spec)
    return text


def _output(reference: Reference, record: Record, outputs: Json, may_be_null: bool) -> Any:
    value: Any = outputs
    path = "outputs"
    for key in reference.path:
        if is_unavailable(value) and key not in value:
            break
        try:
            inner = value_at(value, (key,))
        except MissingPath:
            inner, may_be_null = None, False
        if inner is None and not may_be_null:
            keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
            raise InvalidSpec(
                f"{reference} has no value: job {record.id} ended as {record.outcome} with no output "
                f"{'.'.join(reference.path)!r}. {suggest(key, {*map(str, keys)} - {key})}"
            )
        value, path = inner, f"{path}.{key}"
    if gap := first_gap(value, path):
        raise InvalidSpec(
            f"{reference} cannot be passed on, since {gap}. Mend that, and retry job {record.id}"
        )
    return value
