"""The options of `sbatch`: which ones a run has, which are refused, and the batch script that holds them."""

import re
import shlex
from collections.abc import Iterator, Sequence

from jobworker.backends.shell.spec import Spec
from jobworker.errors import InvalidSpec

_LOG = "jobworker keeps each attempt's log, which `jobworker logs` shows. Leave it out"
_NO_JOB = "sbatch would then not answer with a job's id. Leave it out"
_REFUSED = {
    "array": "an array is many runs under one id. Submit a job for each index, as a step's for_each does",
    "chdir": "give the folder as the spec's cwd",
    "clusters": "a connection is one cluster. Give the other its own connection, with a via",
    "hold": "jobworker would take that hold for its own. Hold the job with scontrol once it is pending",
    "input": "a run has no input. Redirect it in a script",
    "requeue": "an attempt runs only once. Use retries, with retry_on = 'infrastructure'",
    "wrap": "give the line as the spec's script",
    **dict.fromkeys(["output", "error", "open-mode"], _LOG),
    **dict.fromkeys(["uid", "gid"], "to run as another user, give the connection a via"),
    **dict.fromkeys(["wait", "quiet", "test-only", "help", "usage", "version"], _NO_JOB),
}
_LETTERS = {
    "a": "array",
    "D": "chdir",
    "M": "clusters",
    "H": "hold",
    "i": "input",
    "o": "output",
    "e": "error",
    "W": "wait",
    "Q": "quiet",
    "h": "help",
    "V": "version",
}
# The letters that take no value may stand before another, as in -vH.
_SHORT = re.compile(r"-[IOsv]*(.)")
_SETS_VARIABLES = re.compile(r"(?m)^--export(-f|[=\n].*=)")
_TERM_FOR_THE_SCRIPT = re.compile(r"(--sig\w*=)?R?BR?:(TERM|SIGTERM|15)\b", re.IGNORECASE)


def checked(options: list[str]) -> list[str]:
    for word in options:
        if word.lower() in (":", "hetjob", "packjob"):
            raise InvalidSpec("a heterogeneous job (hetjob) is refused. Submit each part as a job")
        if not word or "\n" in word or "\r" in word:  # sbatch would read no further.
            raise InvalidSpec(f"the sbatch option {word!r} is empty, or has a line break")
        if name := _refused_name(word):
            raise InvalidSpec(f"the sbatch option --{name} is refused: {_REFUSED[name]}")
    return options


def options_of(spec: Spec) -> list[str]:
    """Its script's and its own. Of two with one name, sbatch takes the later."""
    # Unlike a script, these may hold a reference, whose value could add a variable such as BASH_ENV.
    if _SETS_VARIABLES.search("\n".join(spec.sbatch)):
        raise InvalidSpec("the sbatch option --export may not set variables here. Give them in env")
    return checked([*_directives(spec.script or ""), *spec.sbatch])


def asks_for_term(options: Sequence[str]) -> bool:
    """Whether Slurm is to send SIGTERM to the batch script alone, as a warning of the time limit."""
    return any(map(_TERM_FOR_THE_SCRIPT.match, options))


def batch_script(options: Sequence[str]) -> str:
    """Slurm stores this, so it holds nothing of the run but its options.

    They are not on sbatch's command line, where a stray word would be taken for another script.
    """
    quoted = " ".join('"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"' for word in options)
    return f'#!/bin/sh\n#SBATCH {quoted}\nexec /bin/sh "$1/runner" "$1" "${{SLURM_RESTART_COUNT:-0}}" "$2"\n'


def _refused_name(word: str) -> str | None:
    if short := not word.startswith("--") and _SHORT.match(word):
        return _LETTERS.get(short[1])
    start = word.partition("=")[0][2:] if word.startswith("--") else ""
    # sbatch takes the start of a name for the name.
    return next((name for name in _REFUSED if start and name.startswith(start)), None)


def _directives(script: str) -> Iterator[str]:
    """As sbatch reads them: at the start of a line, and before the first command."""
    for line in script.lstrip().split("\n"):
        if line.startswith("#SBATCH"):
            try:
                yield from shlex.split(line.removeprefix("#SBATCH"), comments=True)
            except ValueError as error:
                raise InvalidSpec(f"cannot read the script's line {line!r}: {error}") from None
        elif line.strip() and not line.lstrip().startswith("#"):
            return
