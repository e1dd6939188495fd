"""A workflow's definition, read from a mapping or a file and checked."""

import re
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import Field, Strict, TypeAdapter, ValidationError

from jobworker.errors import InvalidOption, InvalidSpec, suggest
from jobworker.job import Json
from jobworker.settings import Table, explain
from jobworker.spec import encode_spec
from jobworker.spec.for_each import FanOutOptions, check_needs_no_item, filled_for_each
from jobworker.spec.options import Options
from jobworker.spec.params import Params
from jobworker.spec.references import (
    TYPED,
    check_params_used,
    fill_params,
    read_expression,
    references_of,
    state_comparisons,
)

MAX_STEPS = 20_000
MAX_LINKS = 200_000
MAX_WORKFLOW_BYTES = 64 * 1024 * 1024
MAX_FILE_BYTES = 16 * 1024 * 1024

STEP_NAME = re.compile(r"[\w-]{1,200}")
NOT_OF_A_STEP = {"key", "on_existing"}
DEFAULT_KEYS = {"connection", *Options.model_fields} - {"after", "name", *NOT_OF_A_STEP}
_STEP_KEYS = {"connection", "spec", "spec_file", "if", *FanOutOptions.model_fields} - NOT_OF_A_STEP
# What other tools call them.
_OUR_KEY_FOR = {
    **dict.fromkeys(("depends_on", "dependencies", "needs", "requires", "upstream"), "after"),
    **dict.fromkeys(("with_items", "withItems", "withParam", "loop", "expand", "matrix"), "for_each"),
    "condition": "if",
    "trigger_rule": "when",
}

_SHAPE = "a workflow is one object, with name, steps and perhaps params and defaults"
_TYPED_KEY = f'"{TYPED}":'
# These come as text from a parameter, and from YAML such as `yes`, `+5` or `1.50`.
_TYPED_OPTIONS: dict[str, Any] = {
    name: field.annotation for name, field in FanOutOptions.model_fields.items() if Strict() in field.metadata
}


class Top(Table):
    name: str = Field(min_length=1, max_length=250)
    params: dict[str, Any] | None = None
    """Each parameter's default, or null if it must be given."""
    defaults: dict[str, Any] | None = None
    """Options for every step, `connection` among them."""
    warn_after: Any = None
    deadline: Any = None
    on_end: Any = None
    steps: dict[str, Any]


def _filled_options(options: Json, params: Params) -> Json:
    filled = dict(options)
    for name, value in options.items():
        if name == "for_each":
            filled[name] = filled_for_each(value, params)
        elif name != "on_end":  # A copy would be no signature.
            filled[name] = fill_params(value, params)
    return filled


class NoSpec(dict[str, Any]):
    """Stands for the spec of a step that is only a question, since an empty one may be a real job's."""


@dataclass(frozen=True)
class Step:
    connection: str
    spec: Json
    after: dict[str, str]
    """The steps that it runs after, by the names that its spec calls them."""
    options: Json
    condition: str | None = None
    """Its `if`."""
    only_asks: bool = False

    def condition_with(self, params: Params) -> str | None:
        return self.condition and read_expression(self.condition).bound("params", params.read).text

    def filled(self, params: Params) -> tuple[Json, Json]:
        """Its spec and its options, with `${params...}` filled in."""
        text = encode_spec(self.spec)  # It refuses what is too deep or too large to walk.
        if "for_each" not in self.options:
            check_needs_no_item(text)
        options = _filled_options(self.options, params)
        for name in options.keys() & _TYPED_OPTIONS:
            if isinstance(options[name], str):
                with suppress(ValidationError):  # The check of the option says what is wrong.
                    options[name] = TypeAdapter(_TYPED_OPTIONS[name]).validate_python(options[name])
        if self.only_asks:
            return NoSpec(), options
        return fill_params(self.spec, params) if b"$" in text else self.spec, options


@dataclass(frozen=True)
class Definition:
    name: str
    params: Json
    """Each one's default, or `None` if it must be given."""
    steps: dict[str, Step]
    """Each stands behind those that it runs after."""
    options: Json = field(default_factory=dict)
    """Those of the workflow as a whole."""

    def filled_options(self, params: Params) -> Json:
        return _filled_options(self.options, params)

    def values(self, given: Mapping[str, Any] | None) -> Params:
        if not isinstance(given, Mapping | None):
            raise InvalidOption('params is a mapping, such as {"day": "2026-01-31"}')
        values = dict(self.params)
        for name, value in (given or {}).items():
            if name not in values:
                raise InvalidOption(f"no parameter {name!r}. {suggest(str(name), self.params)}")
            if value is not None:
                values[name] = value
        for name, value in values.items():
            if value is None:
                raise InvalidOption(
                    f"the parameter {name!r} has no default. Give it a value, as with --param {name}=VALUE"
                )
        try:
            encode_spec(values)
        except InvalidSpec as error:
            raise InvalidOption(str(error).replace("spec", "params", 1)) from None
        texts = Params(values, self.params)
        for name, text in texts.items():
            if "${after." in text or _TYPED_KEY in text:
                found = "${after...}" if "${after." in text else TYPED
                raise InvalidOption(f"the parameter {name!r} holds {found}. Write that in the step's spec")
        return texts

    def check_params_used(self) -> None:
        """For when each step has passed its own checks, which bound its size."""
        texts = (repr((step.spec, step.options)) for step in self.steps.values())
        check_params_used(chain([repr(self.options)], texts), self.params)


WorkflowSource = Definition | Mapping[str, Any] | str | PathLike[str]


def read_workflow(source: WorkflowSource, folder: Path | None = None) -> Definition:
    """Raises `InvalidSpec`, naming the step. Specs and options are checked when it is submitted.

    A mapping may come from the network, so it has a `spec_file` read only if a `folder` is given.
    """
    if isinstance(source, Definition):
        return source
    if isinstance(source, Mapping):
        return _definition(source, folder)
    if not isinstance(source, str | PathLike):
        raise InvalidSpec(f"{_SHAPE}, or the path of a file that holds one")
    if isinstance(source, str) and "\n" in source:
        raise InvalidSpec("text is taken as the path of a workflow's file. Give a path, or a mapping")
    from jobworker.spec.files import (  # YAML is slow to import, and most commands never need it.
        Kind,
        read_file,
    )
    from jobworker.spec.files.scalars import in_workflow

    kind = Kind("workflow", _SHAPE, MAX_FILE_BYTES, MAX_FILE_BYTES, in_workflow)
    content = read_file(fspath(source), dict, kind)
    try:
        return _definition(content, Path(source).parent)
    except InvalidSpec as error:
        raise InvalidSpec(f"{fspath(source)}: {error}") from None


def _definition(content: Mapping[str, Any], folder: Path | None) -> Definition:
    if isinstance(content.get("steps"), list):
        raise InvalidSpec(
            "steps is an object, not a list. Write each step under its name, as `ingest: {...}`"
        )
    if isinstance(content.get("params"), list):
        raise InvalidSpec("params is an object, not a list. Give each a default or null, as `day: null`")
    _check_nothing_is_misplaced(content.keys() - Top.model_fields.keys())
    try:
        top = Top.model_validate(dict(content))
    except ValidationError as error:
        raise InvalidSpec(f"wrong workflow: {explain(error)}") from None
    if "${params." in top.name:
        raise InvalidSpec("a workflow's name takes no parameter. Tell its runs apart by a key or a label")
    if not 0 < len(top.steps) <= MAX_STEPS:
        raise InvalidSpec(f"a workflow has from 1 to {MAX_STEPS:,} steps, and this has {len(top.steps):,}")
    defaults, spec_in = top.defaults or {}, cache(partial(_read_spec_file, folder))
    for option in sorted(defaults.keys() - DEFAULT_KEYS):
        raise InvalidSpec(f"defaults takes no {option[:200]!r}. {suggest(option, DEFAULT_KEYS)}")
    steps, links = {}, 0
    for name, table in top.steps.items():
        try:
            steps[name] = _step(name, _written_out(table, defaults, spec_in), top.steps)
        except InvalidSpec as error:
            raise InvalidSpec(f"step {name[:200]!r}: {error}") from None
        if (links := links + len(steps[name].after)) > MAX_LINKS:
            raise InvalidSpec(
                f"the steps have over {MAX_LINKS:,} entries in `after`. "
                "Where many steps wait for many others, put one step in between"
            )
    own = {
        name: value
        for name, value in top
        if name in Options.model_fields.keys() - {"name"} and value is not None
    }
    return Definition(
        top.name, top.params or {}, _placed({name: steps[name] for name in _in_order(steps)}), own
    )


def _check_nothing_is_misplaced(unknown: Set[str]) -> None:
    for key in sorted(unknown & {"after", "key", "labels"}):
        raise InvalidSpec(f"a workflow gets its {key} at the submit or from its schedule, not from its file")
    for key in sorted(unknown & {"cron", "schedule", "warn_at"}):
        raise InvalidSpec(f"a workflow has no {key}. Its times belong in the config's [schedules.NAME]")
    for key in sorted(unknown & DEFAULT_KEYS):
        raise InvalidSpec(f"a workflow has no {key}. To give it to every step, put it under defaults")


def _written_out(table: Any, defaults: Json, spec_in: Callable[[str], Json]) -> Json:
    """A step's table with the defaults and its file's spec in it, so that it can be published as it is."""
    if not isinstance(table, Mapping):
        raise InvalidSpec("a step is an object with a connection and a spec")
    whole = {**defaults, **table}
    if table.get("approval") and not table.keys() & {"connection", "spec", "spec_file", "for_each"}:
        whole = {"connection": "", **whole, "spec": NoSpec()}
    if "when" not in table and table.get("after") is None:
        whole.pop("when", None)
    if isinstance(defaults.get("labels"), Mapping) and isinstance(table.get("labels"), Mapping):
        whole["labels"] = {**defaults["labels"], **table["labels"]}
    if (file := whole.pop("spec_file", None)) is not None:
        if "spec" in whole:
            raise InvalidSpec("give spec or spec_file, not both")
        if not (isinstance(file, str | PathLike) and fspath(file).isprintable()):
            raise InvalidSpec("spec_file is the path of a file")
        whole["spec"] = spec_in(fspath(file))
    return whole


def _read_spec_file(folder: Path | None, file: str) -> Json:
    if folder is None:
        raise InvalidSpec("spec_file is not read over the API. Send the file's content as spec")
    from jobworker.spec.files import read_spec

    return read_spec(folder / file)


def _step(name: str, table: Json, known: Mapping[str, Any]) -> Step:
    if not STEP_NAME.fullmatch(name):
        raise InvalidSpec("a step's name has up to 200 letters, digits, hyphens and underscores")
    for needed in ("connection", "spec"):
        if table.get(needed) is None:
            raise InvalidSpec(f"{needed} is missing. The step has: {', '.join(map(str, table)) or 'nothing'}")
    if not isinstance(table["connection"], str):
        raise InvalidSpec("connection must be the name of one. Put it in quotes")
    options = dict(table)
    connection, spec, after = options.pop("connection"), options.pop("spec"), options.pop("after", None)
    for option in options.keys() & NOT_OF_A_STEP:
        raise InvalidSpec(f"a step takes no {option}. Submit the whole workflow with a key")
    for option in sorted(map(str, options.keys() - _STEP_KEYS)):
        hint = suggest(_OUR_KEY_FOR.get(option, option), _STEP_KEYS)
        raise InvalidSpec(f"unknown key {option[:200]!r}. {hint}")
    if re.search(r"[=<>]|(?<!\$\{)\b(after|params)\.", str(options.get("when"))):
        raise InvalidSpec("when says how the steps of after must end. Write a condition under `if`")
    if "for_each" in options and options["for_each"] is None:
        raise InvalidSpec("for_each needs a list or an expression")
    if after is None and options.get("when") not in (None, "succeeded"):
        raise InvalidSpec("when needs after, or the step would start at once. Name the steps to wait for")
    if not isinstance(after, Mapping):
        listed = after if isinstance(after, list | tuple) else [] if after is None else [after]
        after = {str(other): other for other in listed}
    after = {alias: str(other) for alias, other in after.items()}  # YAML reads a step called 1 as a number.
    for other in after.values():
        if other not in known:
            raise InvalidSpec(f"after: no step {other[:200]!r}. {suggest(other, known)}")
    condition = _condition(options.pop("if"), after, options.get("when")) if "if" in options else None
    return Step(connection, spec, after, options, condition, only_asks=isinstance(spec, NoSpec))


def _condition(given: Any, after: Mapping[str, str], when: Any) -> str:
    try:
        condition = read_expression(str(given).lower() if isinstance(given, bool) else given)
        references_of(condition, after)
    except InvalidSpec as error:
        raise InvalidSpec(f"if: {error}") from None
    for path, op, state in state_comparisons(condition) if when in (None, "succeeded") else ():
        if (op, state) != ("eq", "succeeded"):
            raise InvalidSpec(f"if: it is tested only once {path[1]} has succeeded. Add `when: ended`")
    if not (condition.paths or isinstance(condition.strict(lambda _: None), bool)):
        raise InvalidSpec(f"if: {condition.text[:200]} is no condition. Leave out the inner quotes")
    return condition.text


def _placed(steps: dict[str, Step]) -> dict[str, Step]:
    """A question gets the connection of a step that it holds back. Those who may run that can answer."""
    guarded: dict[str, str] = {}
    first = next((step.connection for step in steps.values() if step.connection), "")
    for name, step in reversed(steps.items()):
        if step.only_asks and not step.connection:
            if not first:
                raise InvalidSpec("every step is only a question. Name a connection for them in defaults")
            steps[name] = step = replace(step, connection=guarded.get(name, first))
        guarded.update(dict.fromkeys(step.after.values(), step.connection))
    return steps


def _in_order(steps: Mapping[str, Step]) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(steps, ()))
    for name, step in steps.items():
        sorter.add(name, *step.after.values())
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = " -> ".join(error.args[1][:20])
        raise InvalidSpec(f"the steps wait for each other in a cycle: {cycle}. Remove one `after`") from None
