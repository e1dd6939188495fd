"""Keeps another job's output from being run as code.

Such a value is refused and not quoted. The right quoting depends on the quotes around it and on how many
programs read the text, as in `bash -c "..."` within a script, and neither can be known.
"""

import re
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

from jobworker.errors import InvalidSpec
from jobworker.job import Json

_NOT_PLAIN = re.compile(r"[^\w@%+=:,./-]")
# For each kind of program, the option after which its code comes.
_CODE_OPTIONS = {
    r"(a|ba|da|k|z|c|tc|fi)?sh|su|runuser|flock|psql|duckdb": r"-[a-zA-Z]*c[a-zA-Z]*|--command",
    r"(python|pypy)[\d.]*": r"-[a-zA-Z]*c",
    r"perl|ruby|R|Rscript|julia|mysql|hive|beeline|spark-sql": r"-[a-zA-Z]*[eE]|--eval|--execute",
    r"node": r"-p?e|-p|--eval|--print",
    r"pwsh|powershell": r"(?i)-c|-command",
}
# The options after a script or a module are that program's own.
_OWN_PROGRAM = re.compile(r"[^ ]*\.(sh|py|pl|rb|js|R|jl)|-m")
_LOADS_A_FILE = ("--rcfile", "--init-file", "--require", "-r")
# Code comes early in a command. Its data may be thousands of words, and each is asked about.
_FIRST_WORDS = 100
_ONE_REFERENCE = re.compile(r"\s*\$\{[^{}]*\}\s*")
_VARIABLE = re.compile(r"(?<!\$)\$\(([^()]+)\)")


def check_plain(text: str) -> None:
    """Raise `InvalidSpec` unless the text is one word that means the same inside any quotes and outside."""
    odd = _NOT_PLAIN.search(text)
    if odd or not text:
        raise InvalidSpec(
            f"it {f'holds {odd[0]!r}' if odd else 'is empty'}, and here it would be read as code, as by a "
            "shell. Give it a field of its own, such as an environment variable or an argument"
        )


def is_code_in(command: Sequence[object], index: int) -> bool:
    """Whether that word of a command is run as code, as the last of `sh -c SCRIPT` is.

    The program need not come first, since it may be run by another, such as `env` or `tini`.
    """
    words = [str(word) for word in command[: min(index + 1, _FIRST_WORDS)]]
    for at, word in enumerate(words[:index]):
        program = word.rpartition("/")[2]
        if program == "ssh":  # It joins its arguments into one line for a shell.
            return True
        for programs, option in _CODE_OPTIONS.items():
            is_interpreter = index < len(words) and re.fullmatch(programs, program)
            if is_interpreter and _ends_in_code(words[at + 1 :], option):
                return True
    return False


def is_code_in_container(spec: Json, place: Sequence[str | int]) -> bool:
    """The same for the `command`, `args` and `env` of Kubernetes' containers, which PAI has too."""
    match [key.lower() if isinstance(key, str) else key for key in place]:
        case [*_, "command" | "args" as field, int(index)]:
            container = value_at(spec, place[:-2])
            before = len(_list(container, "command")) if field == "args" else 0
            return _is_code_word(container, before + index)
        case [*_, "env", int(), "value"]:
            name = _field(value_at(spec, place[:-1]), "name")
            return str(name) in variables_in_code(value_at(spec, place[:-3]))
        case [*_, "command"]:
            return True
    return False


def is_within_text(spec: Json, place: Sequence[str | int]) -> bool:
    """For a string of JSON or YAML: an output may be the whole of it, but must not reshape what is around."""
    return not _ONE_REFERENCE.fullmatch(value_at(spec, place))


def check_no_template(text: str, service: str) -> None:
    """For a service that expands `{{...}}`. A last `{` would pair with the first of the value after it."""
    if "{{" in text or text.endswith("{"):
        raise InvalidSpec(
            f"it holds {{{{ or ends in {{, which {service} may expand, even to a secret, and has no escape "
            "for. Pass such text in a file, or encoded"
        )


def value_at(spec: Json, place: Sequence[str | int]) -> Any:
    top: Any = spec
    return reduce(getitem, place, top)


def _is_code_word(container: Json, index: int) -> bool:
    words = _first_words(container)
    # The program is then the image's own, and with this option it is most often a shell.
    if not _list(container, "command") and words[:1] == ["-c"]:
        return is_code_in(["sh", *words], index + 1)
    return is_code_in(words, index)


def variables_in_code(container: Json) -> set[str]:
    """The kubelet writes a variable's value in place of `$(NAME)`, before any shell reads the word."""
    words = enumerate(_first_words(container))
    code = (word for at, word in words if "$(" in str(word) and _is_code_word(container, at))
    names = {name for word in code for name in _VARIABLE.findall(str(word))}
    for variable in reversed(_list(container, "env")) if names else ():  # Each may use those before it.
        if str(_field(variable, "name")) in names:
            names.update(_VARIABLE.findall(str(_field(variable, "value"))))
    return names


def _first_words(container: Json) -> list[Any]:
    return [*_list(container, "command")[:_FIRST_WORDS], *_list(container, "args")[:_FIRST_WORDS]]


def _list(container: Json, name: str) -> list[Any]:
    return value if isinstance(value := _field(container, name), list) else []


def _field(parent: Any, name: str) -> Any:
    """PAI DLC spells Kubernetes' fields with a capital."""
    return parent.get(name, parent.get(name.capitalize())) if isinstance(parent, dict) else None


def _ends_in_code(arguments: Sequence[str], option: str) -> bool:
    """The code is the first word after the option that is no option itself. Later words are its data."""
    *before, last = arguments
    expected = False
    for previous, word in zip(["", *before], before, strict=False):
        if re.fullmatch(option, word):
            expected = True
        elif not expected and _OWN_PROGRAM.fullmatch(word) and previous not in _LOADS_A_FILE:
            return False
        elif not (word.startswith(("-", "+")) or re.fullmatch(r"[-+][a-zA-Z]*[oO]", previous)):
            expected = False
    # The code may also be joined to its option, as in `-cCODE` and `--eval=CODE`.
    return expected or any(re.fullmatch(option, start) for start in (last[:2], last.partition("=")[0]))
