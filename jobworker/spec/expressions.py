"""The small language of `if`, `for_each`, `$value` and the `http` kind.

Jinja only parses it. Each allowed node becomes a function here, so nothing but keys and indexes is ever read.
"""

import json
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from jobworker.errors import InvalidSpec, suggest

if TYPE_CHECKING:
    from jinja2.nodes import Compare, Node

MAX_CHARACTERS = 4000
MAX_DEPTH = 50

Path = tuple[str | int, ...]
"""A name, and the keys and indexes after it."""
Read = Callable[[Path], Any]
_Function = Callable[[Read], Any]

_ALLOWED = (
    "An expression has paths, literals, comparisons, in, and, or, not, `a if b else c`, "
    "| length, | int and | lower"
)
_QUOTED = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """
_LITERAL_OR_PATH = re.compile(
    rf"{_QUOTED} | (?P<name>\w+) (?: \s*\.[\w-]+ | \s*\[\s*(?:{_QUOTED} | -?\d+)\s*\] )*",
    re.VERBOSE | re.DOTALL,
)
# Jinja would read `after.load-data` as a subtraction, so each `.key` outside a literal becomes `["key"]`.
_LITERAL_OR_KEY = re.compile(rf"{_QUOTED} | (?<!\w)\d[\d_]*\.\d+ | \.(?P<key>[\w-]+)", re.VERBOSE | re.DOTALL)
_ORDERINGS = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}
_LOOKS_FALSE = frozenset({"false", "no", "off", "0", "none", "null"})
_MISSING = object()


class ExpressionError(InvalidSpec):
    """An expression is wrongly written, or cannot be worked out from these values."""


class MissingPath(ExpressionError):
    """A path leads to no value."""


class Comparison(NamedTuple):
    """Of a path with a literal, or with one of a list of them."""

    path: Path
    op: str
    literal: Any


@dataclass(frozen=True, eq=False)
class Expression:
    text: str
    paths: tuple[Path, ...]
    """All that it may read."""
    comparisons: tuple[Comparison, ...]
    _strict: _Function
    _lenient: _Function

    @property
    def names(self) -> frozenset[str]:
        return frozenset(str(path[0]) for path in self.paths)

    def strict(self, read: Read) -> Any:
        """Its value in a workflow, where a mistake must not pass for an answer."""
        return self._strict(read)

    def holds(self, read: Read) -> bool:
        return _is_true(self._strict(read))

    def bound(self, name: str, read: Read) -> "Expression":
        """With a literal in place of each path that starts with `name`, whose values are known already."""

        def replace(found: re.Match[str]) -> str:
            if found["name"] != name:
                return found[0]
            return json.dumps(parse(found[0]).strict(read), ensure_ascii=False)

        return parse(_LITERAL_OR_PATH.sub(replace, self.text))

    def lenient(self, scope: Mapping[str, Any]) -> Any:
        """Its value for a service's reply, which leaves out what does not apply. That is read as null."""
        return self._lenient(partial(_value_or_null, scope))


def parse(text: str, names: Collection[str] | None = None) -> Expression:
    """`names` are those that a path may start with."""
    if len(text) > MAX_CHARACTERS:
        raise ExpressionError(f"an expression may have at most {MAX_CHARACTERS:,} characters")
    try:
        expression = _parse(text)
        for name in sorted(expression.names):
            if names is not None and name not in names:
                raise ExpressionError(f"no name {name!r}. {suggest(name, names)} Text needs quotes")
    except ExpressionError as error:
        raise ExpressionError(f"{text[:200]!r}: {error}") from None
    return expression


def value_at(value: Any, path: Path, start: int = 0) -> Any:
    """Raises `MissingPath`. `value` is what the first `start` parts of the path lead to."""
    for at, key in enumerate(path[start:], start):
        if (inner := _part(value, key)) is _MISSING:
            if isinstance(value, Mapping):
                hint = suggest(str(key), map(str, value))
            else:
                length = f" of {len(value)}" if isinstance(value, list) else ""
                hint = f"{dotted(path[:at])} is {kind_of(value)}{length}."
            raise MissingPath(f"there is no {dotted(path[: at + 1])}. {hint}")
        value = inner
    return value


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _value_or_null(value: Any, path: Path) -> Any:
    for key in path:
        if (value := _part(value, key)) is _MISSING:
            return None
    return value


def _part(value: Any, key: str | int) -> Any:
    if isinstance(value, dict | Mapping):
        return value.get(str(key), _MISSING)
    if isinstance(value, list):
        try:
            return value[int(key)]
        except (ValueError, IndexError):
            return _MISSING
    return _MISSING


@lru_cache(1024)
def _parse(text: str) -> Expression:
    # Jinja is slow to import, and most commands never need it.
    from jinja2 import Environment, TemplateSyntaxError
    from jinja2.parser import Parser

    if text.lstrip().startswith(("{{", "${")):
        raise ExpressionError("write the expression bare, with no ${...} or {{...}}")
    source = _LITERAL_OR_KEY.sub(lambda found: f'["{found["key"]}"]' if found["key"] else found[0], text)
    try:
        parser = Parser(Environment(), source + "\n", state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            raise ExpressionError(f"unexpected {str(parser.stream.current.value)[:50]!r}. {_ALLOWED}")
    except (TemplateSyntaxError, SyntaxError) as error:
        problem = str(error).partition("\n")[0].replace("template", "expression")  # A line's number follows.
        raise ExpressionError(f"{problem}. {_ALLOWED}") from None
    except RecursionError:
        raise ExpressionError("it is nested too deeply") from None
    strict = _Compiler(strict=True)
    functions = strict.compile(tree), _Compiler(strict=False).compile(tree)
    return Expression(text, tuple(dict.fromkeys(strict.paths)), tuple(strict.comparisons), *functions)


class _Compiler:
    def __init__(self, *, strict: bool) -> None:
        self._strict = strict
        self.paths: list[Path] = []
        self.comparisons: list[Comparison] = []

    def compile(self, node: "Node", depth: int = 0) -> _Function:
        from jinja2 import nodes

        if depth > MAX_DEPTH:
            raise ExpressionError("it is nested too deeply")
        inner = partial(self.compile, depth=depth + 1)
        match node:
            case nodes.Name(name="null"):
                return lambda _: None
            case nodes.Const() | nodes.Neg(node=nodes.Const(value=int() | float())):
                constant = _constant(node)
                return lambda _: constant
            case nodes.Name() | nodes.Getitem():
                self.paths.append(path := _path(node))
                return lambda read: read(path)
            case nodes.List() | nodes.Tuple():
                items = [inner(item) for item in node.items]
                return lambda read: [item(read) for item in items]
            case nodes.Dict():
                entries = {str(_constant(pair.key)): inner(pair.value) for pair in node.items}
                return lambda read: {key: entry(read) for key, entry in entries.items()}
            case nodes.Not():
                operand = inner(node.node)
                return lambda read: not _is_true(operand(read))
            case nodes.And() | nodes.Or():
                left, right, enough = inner(node.left), inner(node.right), isinstance(node, nodes.Or)
                return lambda read: first if _is_true(first := left(read)) is enough else right(read)
            case nodes.CondExpr(expr2=nodes.Expr() as other):
                test, then, otherwise = inner(node.test), inner(node.expr1), inner(other)
                return lambda read: then(read) if _is_true(test(read)) else otherwise(read)
            case nodes.Compare():
                self.comparisons += _comparisons(node)
                return partial(self._chain, inner(node.expr), [(op.op, inner(op.expr)) for op in node.ops])
            case nodes.Filter(
                node=nodes.Expr() as given,
                name="length" | "int" | "lower" as name,
                args=[],
                kwargs=[],
                dyn_args=None,
                dyn_kwargs=None,
            ):
                operand = inner(given)
                return lambda read: self._filter(name, operand(read))
            case nodes.Test():
                raise ExpressionError("there is no `is`. Write == null, or 'KEY' in PATH")
        raise ExpressionError(f"that is not allowed. {_ALLOWED}")

    def _chain(self, first: _Function, others: list[tuple[str, _Function]], read: Read) -> bool:
        left = first(read)
        for name, other in others:
            if not self._compare(name, left, right := other(read)):
                return False
            left = right
        return True

    def _compare(self, name: str, left: Any, right: Any) -> bool:
        if name in ("eq", "ne"):
            return self._is_among(left, [right]) is (name == "eq")
        if name in ("in", "notin"):
            return self._is_in(left, right) is (name == "in")
        if not self._strict and (left is None or right is None):
            return False
        if kind_of(left) != kind_of(right) or kind_of(left) not in ("text", "a number"):
            raise _mismatch(left, right)
        return bool(_ORDERINGS[name](left, right))

    def _is_among(self, value: Any, others: list[Any]) -> bool:
        kind = kind_of(value)
        alike = [other for other in others if kind_of(other) == kind]
        if self._strict and not alike and value is not None:
            for other in others:
                if other is not None:
                    raise _mismatch(value, other)
        return value in alike

    def _is_in(self, value: Any, whole: Any) -> bool:
        if isinstance(whole, list):
            return self._is_among(value, whole)
        if isinstance(value, str) and isinstance(whole, str | Mapping):
            return value in whole
        if not self._strict and (value is None or whole is None):
            return False
        raise ExpressionError(f"{kind_of(value)} cannot be looked for in {kind_of(whole)}")

    def _filter(self, name: str, value: Any) -> Any:
        match name, value:
            case _, None if not self._strict:
                return 0 if name == "length" else None
            case "length", str() | list() | Mapping():
                return len(value)
            case "lower", str():
                return value.lower()
            case "int", int():
                return int(value)
            case "int", float() if abs(value) < float("inf"):
                return int(value)
            case "int", str() if re.fullmatch(r"\s*[-+]?\d{1,100}\s*", value):
                return int(value)
        shown = f"the text {value[:50]!r}" if isinstance(value, str) else kind_of(value)
        raise ExpressionError(f"| {name} cannot take {shown}")


def _comparisons(node: "Compare") -> Iterator[Comparison]:
    from jinja2 import nodes

    left, op, right = node.expr, node.ops[0].op, node.ops[0].expr
    if op in ("eq", "ne") and isinstance(left, nodes.Const):
        left, right = right, left
    if isinstance(left, nodes.Getitem):
        for each in right.items if isinstance(right, nodes.List | nodes.Tuple) else [right]:
            if isinstance(each, nodes.Const):
                yield Comparison(_path(left), op, each.value)


def _path(node: "Node") -> Path:
    from jinja2 import nodes

    keys: list[str | int] = []
    while isinstance(node, nodes.Getitem):
        keys.append(_constant(node.arg))
        node = node.node
    if not isinstance(node, nodes.Name):
        raise ExpressionError("a path starts with a name")
    return (node.name, *reversed(keys))


def _constant(node: "Node") -> Any:
    from jinja2 import nodes

    match node:
        case nodes.Const():
            return node.value
        case nodes.Neg(node=nodes.Const(value=int() | float() as number)):
            return -number
    raise ExpressionError("a key is text in quotes, or a number")


def _is_true(value: Any) -> bool:
    if isinstance(value, str) and value.strip().lower() in _LOOKS_FALSE:
        raise ExpressionError(f"the text {value[:50]!r} would count as true. Compare it with ==")
    return bool(value)


def kind_of(value: Any) -> str:
    match value:
        case str():
            return "text"
        case bool():
            return "true or false"
        case int() | float():
            return "a number"
        case list():
            return "a list"
        case None:
            return "null"
    return "an object"


def _mismatch(left: Any, right: Any) -> ExpressionError:
    kinds = kind_of(left), kind_of(right)
    advice = (
        ". Add | int to the text, or put the number in quotes" if {*kinds} == {"text", "a number"} else ""
    )
    return ExpressionError(f"{kinds[0]} cannot be compared with {kinds[1]}{advice}")
