"""Writes the shell programs. All outside text enters them here, quoted."""

import json
import re
import shlex
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from jobworker.backends.base import Submission
from jobworker.backends.caller import INHERITED
from jobworker.backends.shell.settings import CommandSettings
from jobworker.backends.shell.spec import Spec


def definitions(settings: CommandSettings, more: str) -> str:
    """What a shell reads before its first call: the functions of calls.sh, and `more`."""
    base = '"$HOME"' if settings.via else shlex.quote(str(settings.folder))
    lines = [
        f"base={base}",
        f"directory={path_word(settings.directory)}",
        f"inherited_names={shlex.quote(' '.join(INHERITED))}",
        source("common.sh"),
        source("calls.sh"),
        more,
    ]
    return "\n".join(lines)


def call_program(identity: str | None, *words: str) -> str:
    """Calls one of those functions. With an `identity`, only in a directory that has it."""
    return f"expected={shlex.quote(identity or '')}\ncheck_identity\n{shlex.join(words)}"


def runner_program(
    settings: CommandSettings, submission: Submission, spec: Spec, env: Mapping[str, str], runner: str
) -> str:
    """A kind's `runner`, with what it is to launch. `env` is the connection's."""
    own = {"JOBWORKER_JOB_ID": submission.job_id, "JOBWORKER_ATTEMPT": str(submission.attempt)}
    python, forgotten = settings.interpreter, ""
    if (caller := submission.caller) and not settings.via:
        python, env = settings.python or caller.python, {**caller.env, **env}
        forgotten = shlex.join(["unset", *INHERITED])
    if submission.traceparent:
        env = {**env, "TRACEPARENT": submission.traceparent}
    exports = shlex.join(f"{name}={value}" for name, value in {**env, **spec.env, **own}.items())
    texts, words = _what_to_run(spec, python)
    lines = [
        "run=$1 machine=$2 base=$3",
        f"cwd={path_word(spec.cwd)}",
        "launch() {",
        *(f'printf %s {shlex.quote(text)} >"$run/{name}" || exit' for name, text in texts.items()),
        # The spec's variables come last, since they may have the names of ours.
        f'set -- "$session_maker" {words}',
        forgotten,
        f'export JOBWORKER_OUTPUTS="$run/outputs.json" {exports}',
        'become "$@"',
        "}",
        source("launch.sh"),
        runner,
    ]
    return "{\n" + "\n".join(lines) + "\n}\n"


def _what_to_run(spec: Spec, interpreter: str) -> tuple[dict[str, str], str]:
    """The files to put in the run's directory, and the command."""
    if spec.command:
        return {}, shlex.join(spec.command)
    if spec.script:
        return {"script": spec.script}, f'{shlex.join(spec.script_reader)} "$run/script"'
    python = path_word(interpreter) if "/" in interpreter else shlex.quote(interpreter)
    texts = {"function.py": source("function.py"), "args.json": json.dumps(spec.args or {})}
    return texts, f'{python} -u "$run/function.py" {shlex.quote(spec.python or "")} "$run/args.json"'


def path_word(path: str) -> str:
    """As a word that gives an absolute path on the machine that reads it."""
    if path == "~" or path.startswith("~/"):
        return '"$HOME"' + shlex.quote(path[1:])
    if path == ".":
        return '"$base"'
    return shlex.quote(path) if path.startswith("/") else '"$base"/' + shlex.quote(path)


@cache
def source(name: str, package: str = __package__) -> str:
    """Without its comments, which some shells would read a byte at a time."""
    return re.sub(r"(?m)^ *#.*\n", "", files(package).joinpath(name).read_text("utf-8"))
