"""`${after...}`, `${params...}` and `${item}` in a spec's strings, and `{"$value": ...}` as a value."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple, Protocol

from jobworker.errors import InvalidSpec, suggest
from jobworker.job import SKIPPED, Json, State
from jobworker.spec import MAX_SPEC_BYTES, MAX_SPEC_DEPTH, encode_spec
from jobworker.spec.expressions import Comparison, Expression, Path, dotted, parse, value_at
from jobworker.spec.params import Params

MAX_REFERRED_JOBS = 500
TYPED = "$value"
ITEM = "\0item"
"""Stands among the names of `after` for a step with `for_each`. Only then are `item` and `index` ours."""

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a string of a spec."""

TypedValue = Callable[[Place, Expression], Any]

_OF_AN_ITEM = ("item", "index")
_NAMES = ("after", "params", *_OF_AN_ITEM)
_FIELDS = ("outputs", "id", "state", "remote_id")
_ENDINGS = (*(state.value for state in State if state.ended), SKIPPED)
# Any other `${...}`, and the escape `$${`, belong to whatever reads the spec next.
_AFTER = re.compile(r"(?<!\$)\$\{(?P<path>after\.[^{}]*)(?P<closed>\})?")
AFTER_OR_ITEM = re.compile(r"(?<!\$)\$\{(?P<path>(?:after\.|(?:item|index)(?=[.}]))[^{}]*)(?P<closed>\})?")
# This takes near misses such as `${param.day}` too, which would otherwise reach the service as they are.
_PARAMS = re.compile(
    r"(?<!\$)\$\{(?P<twice>\{)?(?i: *param(?:eter)?s?)\.(?P<path>[^{}]*)(?P<closed>\}(?(twice)\}?))?"
)
_NEARLY_AFTER = re.compile(
    rb"(?:(?<!\$)\$\{(?!after\.)\{?|(?<!\$)\{\{(?= *after\.)) *(?i:after|needs|steps)\.([^.{}\"]+)\."
    rb"|(?<!\$)\$\{\{? *([^.{}\"$ ]+)\.outputs\b"
)
_NEARLY_ITEM = re.compile(rb"(?<!\$)(?:\$?\{\{|\$\{) *(?i:item|index)\b[^{}\"]{0,50}\}*")
_ONE_REFERENCE = re.compile(r"\$\{[^{}]*\}")
# A shell or a service may mean these, so they are a mistake only if nothing else uses the parameter.
_BARE_PARAM = re.compile(r"(?<!\$)\$\{([\w-]+)\}|\{\{ *(?:params\.)?([\w-]+) *\}\}")
# Digits pass wherever a backend wants a name, a path's part or a number.
_STAND_IN = "1234567890"


class Reference(NamedTuple):
    place: Place
    name: str
    field: str
    path: list[str]
    """Within the outputs, or the item."""

    @property
    def field_of_spec(self) -> str:
        """The innermost key above its string, which is what a backend's complaint would name."""
        return [key for key in self.place if isinstance(key, str)][-1]

    def __str__(self) -> str:
        start = () if self.name == ITEM else ("after", self.name)
        return "${" + ".".join((*start, self.field, *self.path)) + "}"


class Checks(Protocol):
    """What is needed here of a backend."""

    def check(self, spec: Json) -> None: ...

    def check_template(self, spec: Json) -> None: ...

    def is_code(self, spec: Json, place: Place) -> bool: ...

    def keeps_types(self, place: Place) -> bool: ...


def is_template(text: str) -> bool:
    """Whether it holds a reference of either kind."""
    return bool(re.search(r"(?<!\$)\$\{(after|params)\.", text))


def is_typed(value: Any) -> bool:
    return isinstance(value, dict) and TYPED in value


def is_bare(spec: Json, place: Place) -> bool:
    """Whether the string there is one reference, and nothing else."""
    return bool(_ONE_REFERENCE.fullmatch(value_at(spec, place)))


def read_expression(text: Any) -> Expression:
    """One of a job's or a workflow's. `references_of` checks the jobs that it names."""
    if not isinstance(text, str):
        raise InvalidSpec("an expression is text, such as after.count.outputs.rows. Put it in quotes")
    if is_template(text):
        raise InvalidSpec(
            f"{text[:200]!r}: an expression has no ${{...}}. Write the path bare, as params.day"
        )
    expression = parse(text)
    for path in expression.paths:
        if path[0] not in _NAMES and path[1:] and path[1] in _FIELDS:
            raise InvalidSpec(f"no name {str(path[0])[:200]!r}. Write after.{dotted(path)[:200]}")
    for path, _, literal in state_comparisons(expression):
        if (state := str(literal)[:200]) not in _ENDINGS:
            raise InvalidSpec(f"{dotted(path)[:200]} is never {state!r}. {suggest(state, _ENDINGS)}")
    return parse(text, _NAMES)


def state_comparisons(expression: Expression) -> list[Comparison]:
    return [
        each for each in expression.comparisons if each.path[0] == "after" and each.path[2:] == ("state",)
    ]


def reference_to(path: Path, names: Collection[str], place: Place = ()) -> Reference:
    """`path` starts with "after", "item" or "index"."""
    if path[0] in _OF_AN_ITEM:
        if ITEM not in names:
            raise InvalidSpec(f"{path[0]} is only for a step with for_each, and there only in the spec")
        if path[0] == "index" and path[1:]:
            raise InvalidSpec(f"{dotted(path)[:200]}: index is a number, and has no parts")
        return Reference(place, ITEM, str(path[0]), [*map(str, path[1:])])
    name, field, *within = *map(str, path[1:]), *[""] * (3 - len(path))
    shown = f"${{{dotted(path)[:200]}}}"
    if name not in names:
        hint = suggest(name, jobs) if (jobs := [other for other in names if other != ITEM]) else ""
        advice = hint if hint.endswith("?") else f"Add it, under that name. {hint}".rstrip()
        raise InvalidSpec(f"{shown} refers to {name[:200]!r}, which is not named in `after`. {advice}")
    if field not in _FIELDS or (within and field != "outputs") or "" in within:
        raise InvalidSpec(f"{shown}: after the name comes .outputs.PATH, .id, .state or .remote_id")
    return Reference(place, name, field, within)


def references_of(expression: Expression, names: Collection[str], place: Place = ()) -> list[Reference]:
    return [reference_to(path, names, place) for path in expression.paths if path[0] != "params"]


def may_refer(text: bytes) -> bool:
    """A quick test of a spec's JSON, so that one without references is never walked."""
    return b"${after." in text or b'"$value":' in text


def checked_spec(backend: Checks, spec: Json, after: Collection[str] = ()) -> bytes:
    """The spec as it is stored, once the backend's checks have passed. `after` has the names it may refer to.

    A complaint about a field that holds a reference waits until the job starts, and the value is known.
    """
    text = encode_spec(spec)
    for found in _NEARLY_AFTER.finditer(text) if after else ():
        if (name := (found[1] or found[2]).decode()) in after:
            raise InvalidSpec(
                f"{found[0].decode()}... is not a reference. Write ${{after.{name}.outputs.PATH}}"
            )
    if ITEM not in after and not may_refer(text):
        backend.check(spec)
        return text
    _check_top(spec)
    references = references_in(spec, after)
    backend.check_template(_with_items_as_outputs(spec, after) if ITEM in after else spec)
    ignores_item = ITEM in after and all(each.name != ITEM for each in references)
    if ignores_item and (miss := _NEARLY_ITEM.search(text)):
        raise InvalidSpec(f"{miss[0].decode()} is not a reference. Write ${{item}} or ${{index}}")
    unknown = {_STAND_IN, *(reference.field_of_spec for reference in references)}
    rehearsed = fill_after(spec, after, lambda _: _STAND_IN, _stand_in)
    try:
        backend.check(rehearsed)
    except InvalidSpec as error:
        if not any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", str(error)) for word in unknown):
            raise
    return text


def fill_params(value: Any, params: Params) -> Any:
    def typed(_: Place, expression: Expression) -> Any:
        if expression.names <= {"params"}:
            return expression.strict(params.read)
        return {TYPED: expression.bound("params", params.read).text}

    def value_of(_: Place, found: re.Match[str]) -> str:
        name = found["path"].strip()
        if found[0].startswith("${params.") and name not in params:
            raise InvalidSpec(f"no parameter {name[:200]!r}. {suggest(name, params)}")
        if name not in params:
            return found[0]
        if found[0] != (right := f"${{params.{name}}}"):
            raise InvalidSpec(f"{found[0][:200]!r} is not a reference. Did you mean {right!r}?")
        return params[name]

    return _fill(value, _PARAMS, value_of, typed)


def check_params_keep_types(backend: Checks, spec: Json, params: Params) -> None:
    """Refuse a parameter that would turn into text where its type matters. `spec` is as it was written."""

    def check(place: Place, found: re.Match[str]) -> str:
        name = found["path"]
        is_alone = name in params and backend.keeps_types(place) and is_bare(spec, place)
        if is_alone and not isinstance(params.read(("params", name)), str):
            raise InvalidSpec(f'{found[0]} would arrive as text. Write {{"$value": "params.{name}"}}')
        return ""

    _check_top(spec)
    _fill(spec, _PARAMS, check, lambda *_: None)


def check_params_hold_no_code(backend: Checks, spec: Json, params: Params) -> None:
    """Have the backend judge each code text within a `$value` of parameters as it would a reference there."""
    places: list[Place] = []

    def typed(place: Place, expression: Expression) -> Any:
        if not expression.names <= {"params"}:
            return {TYPED: expression.text}
        value = deepcopy(expression.strict(params.read))
        places.extend(at for at, _ in strings_in(value, place))
        return value

    shaped = _fill(spec, _PARAMS, lambda _, found: found[0], typed)
    for place in places:
        if backend.is_code(shaped, place):
            # One at a time, since the word before a script is what makes it one.
            holder = value_at(shaped, place[:-1])
            text, holder[place[-1]] = holder[place[-1]], "${params.NAME}"
            backend.check_template(shaped)
            holder[place[-1]] = text


def strings_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(inner, (*place, key))


def check_params_used(texts: Iterable[str], params: Collection[str]) -> None:
    """Refuse `${day}` or `{{ params.day }}`, unless one of `texts` has `${params.day}`."""
    unused, misspelt = set(params), dict[str, str]()
    for text in texts:
        unused.difference_update(found["path"] for found in _PARAMS.finditer(text))
        if not unused:
            return
        for found in _BARE_PARAM.finditer(text):
            if (name := found[1] or found[2]) in unused:
                misspelt.setdefault(name, found[0])
    for name, written in misspelt.items():
        if name in unused:
            raise InvalidSpec(f"{written[:200]!r} is not a reference. Did you mean '${{params.{name}}}'?")


def fill_after(
    spec: Any, names: Collection[str], value_of: Callable[[Reference], str], typed: TypedValue
) -> Any:
    """`names` are those of the job's `after`. A reference to any other is refused."""

    def text_of(place: Place, found: re.Match[str]) -> str:
        return value_of(reference_to(tuple(found["path"].split(".")), names, place))

    return _fill(spec, AFTER_OR_ITEM if ITEM in names else _AFTER, text_of, typed)


def references_in(spec: Any, names: Collection[str]) -> list[Reference]:
    found: list[Reference] = []

    def note(reference: Reference) -> str:
        found.append(reference)
        return ""

    fill_after(
        spec, names, note, lambda place, expression: found.extend(references_of(expression, names, place))
    )
    if len({reference.name for reference in found}) > MAX_REFERRED_JOBS:
        raise InvalidSpec(f"the spec refers to over {MAX_REFERRED_JOBS} jobs. Let them write to one folder")
    return found


def _with_items_as_outputs(spec: Json, names: Collection[str]) -> Any:
    """An item may stand wherever an output may, so a backend need know only those."""
    return fill_after(spec, names, lambda _: "${after.step.outputs}", lambda _, each: {TYPED: each.text})


def _check_top(spec: Json) -> None:
    if is_typed(spec):
        raise InvalidSpec(
            "$value cannot be the whole spec, or data would choose what runs. Use it for fields"
        )


def _stand_in(_: Place, expression: Expression) -> str:
    if "params" in expression.names:
        raise InvalidSpec(f"{expression.text[:200]!r}: params is only for a workflow's submit")
    if not expression.names:
        raise InvalidSpec(f"{expression.text[:200]!r} reads no other job. Write the value itself")
    return _STAND_IN


def _fill(
    value: Any, pattern: re.Pattern[str], value_of: Callable[[Place, re.Match[str]], str], typed: TypedValue
) -> Any:
    """A copy with each match replaced, in one pass, so that no value is expanded again."""
    room = MAX_SPEC_BYTES

    def replace(place: Place, found: re.Match[str]) -> str:
        nonlocal room
        if not found["closed"]:
            raise InvalidSpec(f"{found[0][:100]!r} is not closed. End it with }}")
        text = value_of(place, found)
        if (room := room - len(text)) < 0:
            raise InvalidSpec("the spec grows past 1 MiB when it is filled in. Pass large data by its path")
        return text

    def walk(item: Any, place: Place) -> Any:
        if isinstance(item, str):
            return pattern.sub(lambda found: replace(place, found), item)
        if len(place) > 2 * MAX_SPEC_DEPTH:
            return item  # The check of the spec or the option refuses it.
        if is_typed(item):
            if len(item) > 1:
                raise InvalidSpec("$value must be the only key of its object")
            return typed(place, read_expression(item[TYPED]))
        if isinstance(item, dict):
            return {key: walk(inner, (*place, key)) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [walk(inner, (*place, index)) for index, inner in enumerate(item)]
        return item

    return walk(value, ())
