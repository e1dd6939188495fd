"""Flower's options, and its rows and routes. It has no plugins, so these are reached from inside."""

from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from flower import command  # type: ignore[import-untyped]
from flower.api import BaseApiHandler  # type: ignore[import-untyped]
from flower.api.control import TaskRevoke  # type: ignore[import-untyped]
from flower.app import Flower, rewrite_handler  # type: ignore[import-untyped]
from flower.views.monitor import Metrics  # type: ignore[import-untyped]
from tornado.options import Error, options
from tornado.web import HTTPError, authenticated

_start, _prepare = Flower.start, BaseApiHandler.prepare
_before_start: dict[Any, Callable[["RunningFlower"], None]] = {}


def flowers_options(arguments: Sequence[str]) -> Any:
    """The options as Flower will see them, from its variables, its config file and these flags."""
    try:
        command.apply_env_options()
        command.apply_options("flower", arguments)
    except Error as error:
        raise ValueError(str(error)) from None
    return options


def keep_settings_out_of_log() -> None:
    """At level debug, Flower's banner would show the secrets of its cookies and of its OAuth client."""
    command.logger.addFilter(lambda record: not str(record.msg).startswith("Settings:"))


def before_start(app: Any, attach: Callable[["RunningFlower"], None]) -> None:
    """Call `attach` when a Flower of this Celery app is about to start."""
    _before_start[app] = attach
    Flower.start = _attach_and_start


def _attach_and_start(flower: Any) -> None:
    if attach := _before_start.get(flower.capp):
        attach(RunningFlower(flower))
    _start(flower)


class RunningFlower:
    """Its rows may be used only in its event loop, which is also where every function given here runs."""

    def __init__(self, flower: Any) -> None:
        self._flower, self._state = flower, flower.events.state
        self.most_rows: int = flower.options.max_tasks

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        self._flower.io_loop.add_callback(work)

    def divert_events(self, hear: Callable[[dict[str, Any]], None]) -> None:
        """Flower then knows only of the events that are passed on to `record`."""
        self._flower.events.on_event = partial(self._flower.io_loop.add_callback, hear)

    def record(self, event: dict[str, Any]) -> None:
        self._state.event(event)

    def row(self, uuid: str) -> Mapping[str, Any] | None:
        """The fields that have been set."""
        task = self._state.tasks.data.get(uuid)
        return None if task is None else vars(task)

    def unfinished_rows(self) -> list[Mapping[str, Any]]:
        return [vars(task) for task in self._state.tasks.data.values() if not task.ready]

    def show(self, row: Mapping[str, Any]) -> str | None:
        """Set a row's fields. An event could not take it to any state, and would need a worker to count for.

        Returns the id of the row that had to make room, if one did.
        """
        state, uuid = self._state, row["uuid"]
        pushed_out: str | None = state._eviction_candidate(uuid)
        if (task := state.tasks.data.get(uuid)) is None:
            task = state.tasks[uuid] = state.Task(uuid, cluster_state=state)
        if not row.items() <= vars(task).items():
            vars(task).update(row)
            state._index_task(task, pushed_out)
        return pushed_out

    def remove(self, uuid: str) -> None:
        self._state.tasks.data.pop(uuid, None)
        self._state.search_engine.remove(uuid)

    def divert_revokes(self, revoke: Callable[[str, str], Awaitable[tuple[int, str] | None]]) -> None:
        """`revoke` gets the id and the user, and gives a status and a message. `None` leaves it to Flower."""

        class Revoke(TaskRevoke):  # type: ignore[misc]
            @authenticated
            async def post(self, taskid: str) -> None:
                answer = None if self.application.options.read_only else await revoke(taskid, _user_of(self))
                if answer is None:
                    await super().post(taskid)
                elif answer[0] >= 400:
                    raise HTTPError(answer[0], "%s", answer[1])
                else:
                    self.write({"message": answer[1]})

            def write_error(self, status_code: int, **details: Any) -> None:
                # A browser that logged in at /task/ID sends its password to /api only when challenged.
                if status_code == 401 and self.application.options.basic_auth:
                    self.set_header("WWW-Authenticate", 'Basic realm="flower"')
                super().write_error(status_code, **details)

        route, prefix = (r"/api/task/revoke/(.+)", Revoke), self._flower.options.url_prefix
        self._flower.add_handlers(".*", [rewrite_handler(route, prefix) if prefix else route])

    def guard_metrics(self) -> None:
        """Flower serves them without a login, and they hold the jobs' names."""
        Metrics.get = authenticated(Metrics.get)

    def reword_missing_login(self, message: str) -> None:
        """Flower's own words advise opening the API to all, and so to every web page that a user visits."""

        def prepare(handler: Any) -> None:
            try:
                _prepare(handler)
            except HTTPError as error:
                raise HTTPError(error.status_code, "%s", message) from None

        BaseApiHandler.prepare = prepare


def _user_of(handler: Any) -> str:
    """Flower has checked the login. It keeps an address from OAuth, but not the name before a password."""
    if isinstance(handler.current_user, str):
        return handler.current_user
    if handler.application.options.basic_auth:
        return b64decode(handler.request.headers["Authorization"].split()[1]).decode().partition(":")[0]
    return "anyone"
