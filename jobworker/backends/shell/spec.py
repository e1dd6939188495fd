"""What to run: a command, a script or a Python function."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator

from jobworker.errors import InvalidSpec
from jobworker.job import Json
from jobworker.settings import Table, explain

_OUR_VARIABLES = ("JOBWORKER_JOB_ID", "JOBWORKER_ATTEMPT", "JOBWORKER_OUTPUTS")
# Where sh is bash, a run would get another value than the one that was given.
_SHELLS_VARIABLES = ("GROUPS", "LINENO", "RANDOM", "SECONDS")
# Linux starts no program with an argument, or a variable and its name, of 128 KiB.
_LONGEST_WORD = 130_000


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character, which no program can be given. Pass such data in a file")
    return text


def _as_written(value: object) -> object:
    """A whole number has one spelling. `3.10` or `yes` in a file has already lost its own."""
    if isinstance(value, str | int) and not isinstance(value, bool):
        return str(value)
    raise ValueError("must be text. Put it in quotes")


def _short_enough(word: str) -> str:
    if len(word.encode(errors="replace")) > _LONGEST_WORD:
        raise ValueError(
            f"is over {_LONGEST_WORD:,} bytes, which no program can be given. "
            "Pass it in a file, or in a Python function's args"
        )
    return word


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a variable's name is letters, digits and underscores, and starts with no digit")
    if name in _OUR_VARIABLES:
        raise ValueError("is set by jobworker. Use another name")
    if name in _SHELLS_VARIABLES:
        raise ValueError("is set by the shell. Use another name")
    return name


Text = Annotated[str, AfterValidator(_without_nul)]
Word = Annotated[Text, BeforeValidator(_as_written), AfterValidator(_short_enough)]
VariableName = Annotated[str, AfterValidator(_variable_name)]


class Spec(Table):
    command: list[Word] | None = Field(default=None, min_length=1)
    script: Text | None = None
    python: str | None = None
    args: dict[str, Any] | None = None
    env: dict[VariableName, Word] = Field(default_factory=dict)
    cwd: Text = Field(default=".", min_length=1)
    sbatch: list[Word] = Field(default_factory=list)
    """Only Slurm reads it. A plain machine takes it too, so that one file serves both."""

    @field_validator("command", mode="before")
    @classmethod
    def _words(cls, command: object) -> object:
        if isinstance(command, str):
            raise ValueError('must be a list of words, such as ["echo", "hello"]. For a shell, use script')
        return command

    @field_validator("script")
    @classmethod
    def _not_blank(cls, script: str | None) -> str | None:
        if script is not None and not script.strip():
            raise ValueError("is empty, so nothing would run")
        return script

    @field_validator("python")
    @classmethod
    def _names_a_function(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w+(\.\w+)*(?<!\.py):\w+(\.\w+)*", name):
            raise ValueError('must be "module:function", such as "steps:load" for load() in steps.py')
        return name

    @model_validator(mode="after")
    def _one_thing_to_run(self) -> Self:
        if [self.command, self.script, self.python].count(None) != 2:
            raise ValueError("a spec has exactly one of command, script and python")
        if self.args is not None and not self.python:
            raise ValueError("args is only for python. A command takes its arguments in its list")
        return self

    @property
    def script_reader(self) -> list[str]:
        """From the `#!` line, read as Linux does, so that the directory need not allow executables."""
        first_line = (self.script or "").lstrip().partition("\n")[0]
        named = first_line[2:].strip().split(maxsplit=1) if first_line.startswith("#!") else []
        return named or ["sh", "-e"]  # Else a failed line could end in a success.


def read_spec(spec: Json) -> Spec:
    try:
        return Spec.model_validate(spec)
    except ValidationError as error:
        raise InvalidSpec(explain(error)) from None
