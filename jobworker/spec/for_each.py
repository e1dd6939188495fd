"""A step's `for_each`: a list, or an expression that gives one."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import Field

from jobworker.errors import InvalidOption, InvalidSpec
from jobworker.spec import encode_spec
from jobworker.spec.expressions import kind_of
from jobworker.spec.options import Options, read_options
from jobworker.spec.params import Params
from jobworker.spec.references import (
    AFTER_OR_ITEM,
    ITEM,
    TYPED,
    fill_params,
    is_typed,
    may_refer,
    read_expression,
    references_of,
)

MAX_ITEMS = 20_000

_ITEM = re.compile(r"(?<!\$)\$\{item[.}]")
_ITEM_OR_INDEX = re.compile(r"(?<!\$)\$\{(item|index)[.}]")
_SET_BY_A_SHELL = re.compile(r"item=|for item in |read (?:-r )?item")


class FanOutOptions(Options):
    """Those of a step with `for_each`."""

    for_each: Any
    """A list, or an expression that gives one. The step makes a job of each item."""
    max_active: int | None = Field(default=None, ge=1, le=10**9, strict=True)
    """How many of its items may be under way at once."""

    @property
    def names(self) -> Collection[str]:
        return {*super().names, ITEM}


def filled_for_each(written: Any, params: Params) -> list[Any] | str:
    """The list if the parameters decide it, and else the expression, with those in it."""
    for name, text in params.items():
        if AFTER_OR_ITEM.search(text):
            raise InvalidOption(
                f"the parameter {name!r} holds ${{item}} or ${{index}}. Write that in the spec"
            )
    try:
        encode_spec({"for_each": written})
        value = fill_params({TYPED: written} if isinstance(written, str) else written, params)
    except InvalidSpec as error:
        raise InvalidSpec(f"for_each: {error}") from None
    if is_typed(value):
        return str(value[TYPED])
    if may_refer(encode_spec({"for_each": value})):
        raise InvalidSpec(
            'for_each: an item is not filled in. Write the list as an expression: "[after.a.id]"'
        )
    return checked_list(value, written if isinstance(written, str) else "this")


def checked_list(value: Any, source: str) -> list[Any]:
    if not isinstance(value, list):
        raise InvalidSpec(f"for_each needs a list, but {source[:200]} is {kind_of(value)}")
    if len(value) > MAX_ITEMS:
        raise InvalidSpec(
            f"for_each has {len(value):,} items, and may have at most {MAX_ITEMS:,}. Give each item several"
        )
    return value


def check_needs_no_item(spec: bytes) -> None:
    """For a step without `for_each`, which would run once on the text `${item}`."""
    if _ITEM.search(text := spec.decode()) and not _SET_BY_A_SHELL.search(text):
        raise InvalidSpec("${item} needs for_each. Add that, or write a shell's own variable as $item")


def read_step_options(values: Mapping[str, Any]) -> Options:
    if values.get("for_each") is None:
        if values.get("max_active") is not None:
            raise InvalidOption("max_active needs for_each. To limit other jobs, set it on their connection")
        return read_options(values)
    options = read_options(values, FanOutOptions)
    for name in ("name", "labels", "approval"):
        if found := _ITEM_OR_INDEX.search(str(getattr(options, name))):
            raise InvalidOption(f"{name}: ${{{found[1]}}} is filled in only in the spec. Leave it out here")
    if isinstance(values["for_each"], str) and options.after is not None:
        references_of(read_expression(values["for_each"]), options.after)
    return options
