"""Puts a script together from whole files, since Redis has no `require`.

A script calls `lib.leases.is_live(...)` for the function that `lua/lib/leases.lua` defines as `M.is_live`.
It is sent with each module that it names in this way, and with those that they name in turn. Redis keeps
nothing from one call to the next, so a module is run, and each of its functions is made, only when the call
first uses it.
"""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

from jobworker.store import schema

Access = Literal["read", "write", "new work", "new turn", "migration"]
"""A full Redis refuses only new work. Every other script goes on, since that is what frees memory.

A new turn needs the rights of all scripts, since it must not call a service unless it can store the answer.
"""

PRELUDE = ("lib/base", "lib/batch", "lib/guard")
"""Every script starts with these files, and may use their locals."""

PLACE = re.compile(r"""(?:@?user_script|\[string "[^"]*"\]):(\d+):""")
"""How Redis, or fakeredis, names a line of the script."""

# A pattern that starts with plain text is found ten times sooner than one that starts with \b.
_KEY, _MODULE = (re.compile(rf"{table}(?<!\w{table})\.(\w+)") for table in ("key", "lib"))
_FUNCTION = re.compile(r"^(function M\.(\w+)\(.*\)\n(?:.*\n)*?end)$", re.MULTILINE)


class Part(NamedTuple):
    text: str
    file: str = "source.py"


@cache
def read(name: str) -> str:
    return files(__package__).joinpath(f"lua/{name}.lua").read_text(encoding="utf-8")


def assemble(script: str, access: Access) -> str:
    """Each `key.job` is written out, since a table of all keys would add a quarter to a short script."""
    keys = dict(re.findall(r"^  (\w+) = (prefix \.\. '.*?')", read("lib/keys"), re.MULTILINE))

    def written_out(use: re.Match[str]) -> str:
        """Without parentheses, Lua joins the key and what follows it in one step."""
        return keys[use[1]] if use.string.startswith(" ..", use.end()) else f"({keys[use[1]]})"

    return _KEY.sub(written_out, join(_parts(script, access)))


def locate(script: str, access: Access, message: str) -> str:
    """Redis counts lines through the whole script. This gives each as a file and its line."""
    return PLACE.sub(lambda found: place_in(_parts(script, access), int(found[1])) or found[0], message)


def file_part(name: str) -> Part:
    return Part(read(name), f"{name}.lua")


def join(parts: Iterable[Part]) -> str:
    return "\n".join(part.text for part in parts)


def place_in(parts: Iterable[Part], line: int) -> str | None:
    for part in parts:
        length = part.text.count("\n") + 1
        if line <= length:
            return f"{part.file}:{line}:"
        line -= length
    return None


def _parts(script: str, access: Access) -> list[Part]:
    body = [Part("local function main()"), file_part(script), Part("end"), file_part("lib/finish")]
    parts = [*map(file_part, PRELUDE), *_library(_modules_named(join(body))), *body]
    return [Part(f"local ACCESS = '{access}'"), _first_refused(join(parts), access), *parts]


def _modules_named(text: str) -> dict[str, Part]:
    modules: dict[str, Part] = {}
    texts = [text]
    while texts:
        for name in _MODULE.findall(texts.pop()):
            if name not in modules:
                modules[name] = _module(name)
                texts.append(modules[name].text)
    return modules


def _module(name: str) -> Part:
    if name in schema.CONSTANTS:
        return Part(f"lib.{name} = {schema.as_lua(schema.CONSTANTS[name])}", "schema.py")
    return file_part(f"lib/{name}")


def _library(modules: dict[str, Part]) -> list[Part]:
    """Each module is a block, so its locals are its own, and it costs next to nothing until it is used."""
    parts = [Part("local lib = {}"), Part("setmetatable(lib, {__index = function(_, name)")]
    for name, module in modules.items():
        parts += [
            Part(f"if name == '{name}' then local M = {{}}; lib.{name} = M"),
            *_with_lazy_functions(module),
            Part(f"return lib.{name} end"),
        ]
    return [*parts, Part("end})")]


@cache
def _with_lazy_functions(module: Part) -> list[Part]:
    """The module without its `M.` functions, and then only those. In both, each line keeps its number."""
    rest, *pieces = _FUNCTION.split(module.text)
    if not pieces:
        return [module]
    functions = "\n" * rest.count("\n")
    for function, name, following in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        rest += "\n" * function.count("\n") + following
        functions += f"if name == '{name}' then {function} return M.{name} end" + "\n" * following.count("\n")
    begin, end = Part("setmetatable(M, {__index = function(_, name)"), Part("end})")
    return [Part(rest, module.file), begin, Part(functions, module.file), end]


def _first_refused(text: str, access: Access) -> Part:
    """A Lua function that names a command which the script holds and the user may not run."""
    checks = (
        f"if not allows('{command}'{', key' * count}) then return '{command}' end"
        for command, count in schema.COMMANDS.items()
        if access == "new turn" or f"'{command}'" in text
    )
    return Part(f"local function first_refused(allows, key) {' '.join(checks)} end")
