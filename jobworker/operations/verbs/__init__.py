"""What people ask for. A verb is a method of a job, a workflow or the client, marked with `@Verb(...)`.

Its signature has its parameters, and the text in an `Annotated` describes one in the OpenAPI document.
The scripts that it runs are told who asked, for the jobs' histories and the audit trail.
"""

import getpass
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, wraps
from inspect import signature
from typing import Annotated, Any, TypeVar, cast

from jobworker.config.tokens import Role
from jobworker.job import ActionSubject
from jobworker.redaction import printable
from jobworker.store.asking import acting_as, asking

Method = TypeVar("Method", bound=Callable[..., Any])
Seen = Annotated[
    int | None, "Its `sequence` when you decided. If it has been run again since, nothing is done."
]


@dataclass
class Verb:
    subject: ActionSubject
    """What it acts on. A token must be allowed to see that."""
    done: str
    """Its word in the log, as in "job 303a8ec2: cancelled"."""
    role: Role
    starts_runs: bool = False
    """Whether it makes a stored job or workflow run. The token must then be allowed to start those runs."""
    route: str | None = None
    """Its place in the API, and where a console's button posts to."""
    console_only: bool = False
    action: str | None = None
    """Its word in the audit trail, if that is not the method's name."""

    def __call__(self, method: Method) -> Method:
        _, *parameters = signature(method).parameters.values()
        self.name, self._defaults = method.__name__, {each.name: each.default for each in parameters}

        @wraps(method)
        def act(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            asked = asking.get()
            if "action" in asked:  # It is a part of another verb.
                return method(owner, *args, **kwargs)
            with acting_as(asked.get("by") or this_user(), **self._describe(owner, args, kwargs)):
                return method(owner, *args, **kwargs)

        self.method, VERBS[act] = act, self
        return cast(Method, act)

    @property
    def addressed(self) -> str:
        """What the `{id}` of its route names. That is its subject, unless it makes one."""
        return self.route.split("/")[1].removesuffix("s") if self.route else self.subject

    def _describe(self, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The subject is `owner`, if that is a job or a workflow, and else the first argument."""
        given = dict(zip(self._defaults, args, strict=False)) | kwargs
        name = getattr(owner, "id", None) or given.pop(next(iter(self._defaults)), None)
        changed = [
            each for each, usual in self._defaults.items() if each in given and given[each] is not usual
        ]
        return {
            "action": self.action or self.name,
            "subject": self.subject,
            "name": name if isinstance(name, str) and self.subject != "job" else "",
            "connections": getattr(owner, "_all_connections", None),
            "detail": ", ".join(
                _shown(parameter, given[parameter]) for parameter in changed if parameter != "seen"
            ),
        }


@cache
def this_user() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = str(os.getuid())
    return printable(f"{user}@{socket.gethostname()}")


def _shown(name: str, value: Any) -> str:
    """A spec or a table may be large, and is only named."""
    if not (value is None or isinstance(value, str | int | float | date | timedelta)):
        return "a new table" if name == "table" else name
    text = printable(str(value))[:100]
    return f"with the rights of the token {text}" if name == "token" else f"{name}={text}"


VERBS: dict[Callable[..., Any], Verb] = {}
"""By method."""
