"""A command line for any object, built from the signatures and docstrings of its public methods."""

import inspect
import json
import textwrap
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import partial
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints

import msgspec
from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from jobworker.errors import InvalidOption, suggest
from jobworker.redaction import redact
from jobworker.settings import explain, seconds

_METAVARS = {int: "N", float: "NUMBER", datetime: "WHEN"}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidOption(f"{message}. See: {self.prog} --help")


def run(service: object, words: Sequence[str], *, command: str) -> None:
    """Make the call that `words` name, and print its answer: an iterator's items one a line."""
    calls = dict(_calls(service, command))
    name = words[0].replace("_", "-")
    if name == "--help":
        print(f"usage: {command} CALL [ARGS]. CALL --help says more.")
        for name, (method, parser) in calls.items():
            usage = " ".join(parser.format_usage().split()).partition(" [-h]")[2]
            summary = (inspect.getdoc(method) or "").partition("\n")[0]
            print("\n" + textwrap.fill(name + usage, 100, subsequent_indent="  ", break_on_hyphens=False))
            print(f"    {summary}".rstrip())
        return
    if name not in calls:
        raise InvalidOption(f"no call {words[0]!r}. {suggest(name, calls)} See: {command} --help")
    method, parser = calls[name]
    answer = method(**_arguments(method, parser, words[1:]))
    if isinstance(answer, Iterator):
        for item in answer:
            print(_as_json(item))
    elif answer is not None or get_type_hints(method).get("return") is not NoneType:
        print(_as_json(answer, indent=2))


def _calls(service: object, command: str) -> Iterator[tuple[str, tuple[Callable[..., Any], _Parser]]]:
    """A method is left out if it takes an object that cannot be typed."""
    for name, _ in inspect.getmembers(type(service), inspect.isfunction):
        if not name.startswith("_"):
            method, call = getattr(service, name), name.replace("_", "-")
            parser = _Parser(f"{command} {call}", description=inspect.getdoc(method), allow_abbrev=False)
            with suppress(PydanticSchemaGenerationError):
                for parameter in _parameters(method):
                    _add_argument(parser, parameter)
                yield call, (method, parser)


def _parameters(method: Callable[..., Any]) -> list[Parameter]:
    hints = get_type_hints(method)
    return [
        parameter.replace(annotation=hints.get(name, str))
        for name, parameter in inspect.signature(method).parameters.items()
        if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    ]


def _add_argument(parser: _Parser, parameter: Parameter) -> None:
    TypeAdapter(parameter.annotation)  # raises for a type that no text can give
    required = parameter.default is Parameter.empty
    options, notes = _reading(parameter.annotation)
    if not required and parameter.default:
        notes.append(f"Default: {parameter.default}.".replace("%", "%%"))
    options |= {"default": SUPPRESS, "help": " ".join(notes)}
    if _label(parameter).startswith("--"):
        parser.add_argument(_label(parameter), dest=parameter.name, required=required, **options)
    else:
        options |= {"action": "extend", "nargs": "+"} if options.get("action") == "append" else {}
        options["metavar"] = _label(parameter)
        parser.add_argument(parameter.name, **options)


def _label(parameter: Parameter) -> str:
    required = parameter.default is Parameter.empty
    if required and parameter.kind is not Parameter.KEYWORD_ONLY and parameter.annotation is not bool:
        return parameter.name.upper()
    return "--" + parameter.name.replace("_", "-")


def _reading(annotation: Any) -> tuple[dict[str, Any], list[str]]:
    """How argparse is to read a type, and what the help says of it."""
    kind = _main_type(annotation)
    if kind is bool:
        return {"action": BooleanOptionalAction}, []
    if _is(kind, Mapping):
        return {"action": "append", "type": _pair, "metavar": "K=V"}, ["Repeatable."]
    if _is_collection(kind):
        options, notes = _reading(next(iter(get_args(kind)), str))
        return options | {"action": "append"}, [*notes, "Repeatable."]
    if kind is datetime:
        return {"type": _moment, "metavar": "WHEN"}, ["A time such as 2026-01-31T09:00, or 2h for 2h ago."]
    if get_origin(kind) is Literal or _is(kind, Enum):
        choices = {str(getattr(choice, "value", choice)): choice for choice in get_args(kind) or kind}
        return {"type": partial(_choose, choices), "metavar": "|".join(choices)}, []
    return {"metavar": _METAVARS.get(kind, "TEXT")}, []


def _main_type(annotation: Any) -> Any:
    """Of a union, the member that can say the most: a list where one value would also do."""
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    members = [member for member in get_args(annotation) if member is not NoneType]
    return next(filter(_is_collection, members), members[0])


def _is(kind: Any, base: type) -> bool:
    origin = get_origin(kind) or kind
    return isinstance(origin, type) and issubclass(origin, base)


def _is_collection(kind: Any) -> bool:
    return _is(kind, Collection) and not _is(kind, str)


def _arguments(method: Callable[..., Any], parser: _Parser, words: Sequence[str]) -> dict[str, Any]:
    given = vars(parser.parse_args(words))
    for parameter in _parameters(method):
        if (value := given.get(parameter.name)) is not None:
            value = dict(value) if _is(_main_type(parameter.annotation), Mapping) else value
            try:
                given[parameter.name] = TypeAdapter(parameter.annotation).validate_python(value)
            except ValidationError as error:
                parser.error(f"argument {_label(parameter)}: {explain(error)}")
    return given


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _choose(choices: Mapping[str, Any], text: str) -> Any:
    if text not in choices:
        raise ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
    return choices[text]


def _moment(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.now(UTC) - timedelta(seconds=seconds(text))
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(
            f"{text!r} is neither a duration such as 2h nor a time such as 2026-01-31T09:00"
        ) from None


def _as_json(value: object, indent: int | None = None) -> str:
    return redact(json.dumps(msgspec.to_builtins(value, enc_hook=to_jsonable_python), indent=indent))
