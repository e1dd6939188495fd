"""The options of a job as flags, for `submit` and `run`."""

from collections.abc import Callable
from datetime import timedelta
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args, get_origin

from typer import Option

from jobworker.cli.flags import Command, with_flags
from jobworker.cli.ids import whole_ids
from jobworker.cli.options import parse_dimensions, parse_labels, parse_on_end, parse_pairs, parse_retry_on
from jobworker.job import OptionValues

if TYPE_CHECKING:
    from jobworker.client import Client


class _Flag(NamedTuple):
    name: str
    type: Any
    metavar: str | None = None
    parse: Callable[[Any], Any] = lambda given: given


def _read_slices(file: str | None) -> Any:
    from jobworker.spec.files import read_slices

    return None if file is None else read_slices(file)


def parse_after(words: list[str] | None) -> dict[str, str] | None:
    pairs = [word if "=" in word else f"{word}={word}" for word in words or ()]
    return parse_pairs("--after", pairs, "ingest=303a8ec2") or None


# The options that are more than one number or one text.
_OWN_SYNTAX = {
    "labels": _Flag("--label", list[str], "K=V", parse_labels),
    "retry_on": _Flag("--retry-on", list[str], "CODE", parse_retry_on),
    "dimensions": _Flag("--dimension", list[str], "K=V", parse_dimensions),
    "slices": _Flag("--slices", str, "FILE", _read_slices),
    "on_end": _Flag("--on-end", str, "TASK", parse_on_end),
    "after": _Flag("--after", list[str], "[NAME=]ID", parse_after),
}


def _plain_flag(option: str, keyword_type: Any) -> _Flag:
    name, types = "--" + option.replace("_", "-"), get_args(keyword_type)
    if timedelta in types:
        return _Flag(name, str, "DURATION")
    if get_origin(types[0]) is Literal:
        return _Flag(name, str, "|".join(get_args(types[0])))
    return _Flag(name, types[0])


def with_submit_options(command: Command) -> Command:
    """The flags take the place of the command's parameter `options`."""
    parsers, flags = {}, []
    for option, annotated in OptionValues.__annotations__.items():
        keyword_type, purpose = get_args(annotated)
        flag = _OWN_SYNTAX.get(option) or _plain_flag(option, keyword_type)
        parsers[option] = flag.parse
        default = Option(None, flag.name, metavar=flag.metavar, help=purpose)
        flags.append(Parameter(option, Parameter.KEYWORD_ONLY, default=default, annotation=flag.type | None))

    def read(**given: Any) -> dict[str, Any]:
        return {option: parse(given[option]) for option, parse in parsers.items()}

    return with_flags(command, "options", flags, read)


def with_whole_ids(client: "Client", options: dict[str, Any]) -> dict[str, Any]:
    """The ids of --after may be shortened."""
    return options | {"after": whole_ids(client, options["after"])}
