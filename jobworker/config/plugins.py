"""Finds the class of a kind: by entry point, ours like anyone's, as a preset, or by `module:Class`."""

import importlib
import re
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_args

from jobworker.config import presets
from jobworker.errors import ConfigError, suggest

Group = Literal["backends", "sinks", "simulators"]

_OWN_CLASS = re.compile(r"(?P<module>\w+(\.\w+)*)(?<!\.py):(?P<name>\w+)")
_BASES = {
    "backends": "jobworker.backends.base.Backend",
    "sinks": "jobworker.sinks.base.Sink",
    "simulators": "jobworker.simulators.server.Simulator",
}


@cache
def _installed() -> list[EntryPoint]:
    # Each call of `entry_points` reads the metadata of every installed package.
    everything = entry_points()
    return [point for group in get_args(Group) for point in everything.select(group=f"jobworker.{group}")]


def names(group: Group) -> list[str]:
    return sorted({*_packaged(group), *(presets.names() if group == "backends" else ())})


def _packaged(group: Group) -> dict[str, EntryPoint]:
    """Of two with one name, the first on the path counts."""
    points = [point for point in _installed() if point.group == f"jobworker.{group}"]
    return {point.name: point for point in reversed(points)}


def load(group: Group, name: str) -> Any:
    """The class that is installed under this name, or that it names."""
    if ":" in name or ("." in name and name not in names(group)):
        return _own_class(group, name)
    if not (point := _packaged(group).get(name)):  # A plugin that has a preset's name keeps it.
        if name not in names(group):
            raise ConfigError(f"no kind {name!r}. {suggest(name, names(group))}")
        return presets.backend(name, load(group, "http"))
    try:
        return point.load()
    except (Exception, SystemExit) as error:  # importing runs the plugin's own code
        raise ConfigError(f"the plugin for {name!r} does not load: {error!r}. Install it again.") from error


def check_extra(extra: str, module: str) -> None:
    """Imports nothing, since most processes that load a config never use its sinks."""
    package, _, inner = module.partition(".")
    found = find_spec(package)
    if not found or (inner and not PathFinder.find_spec(module, found.submodule_search_locations)):
        raise ConfigError(f"this kind needs an extra. Run: pip install 'jobworker[{extra}]'")


def look_in(folder: Path, kind: str) -> None:
    """Let `load` find the kind's module in this folder. It comes last, so that it hides nothing installed."""
    if found := _OWN_CLASS.fullmatch(kind):
        importlib.invalidate_caches()  # The file may be newer than this process.
        place = str(folder.absolute())
        if place not in sys.path and PathFinder.find_spec(found["module"].partition(".")[0], [place]):
            sys.path.append(place)


def _own_class(group: Group, kind: str) -> Any:
    if not (found := _OWN_CLASS.fullmatch(kind)):
        raise ConfigError(f'no kind {kind!r}. For the class Farm in farm.py, write "farm:Farm"')
    try:
        module = importlib.import_module(found["module"])
    except (Exception, SystemExit) as error:  # importing runs the module's own code
        if isinstance(error, ModuleNotFoundError) and f"{found['module']}.".startswith(f"{error.name}."):
            raise ConfigError(f"no module {error.name!r}. Put it beside the config, or install it") from None
        raise ConfigError(f"the module of {kind!r} does not load: {error!r}") from error
    # The base classes lie in higher layers, so they are known here only by name.
    fitting = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type)
        and any(f"{base.__module__}.{base.__name__}" == _BASES[group] for base in value.__mro__[1:])
    }
    if found["name"] not in fitting:
        raise ConfigError(
            f"{getattr(module, '__file__', None) or found['module']} has no subclass of {_BASES[group]} "
            f"named {found['name']!r}. {suggest(found['name'], fitting)}"
        )
    if lacking := getattr(fitting[found["name"]], "__abstractmethods__", ()):
        raise ConfigError(f"{kind!r} lacks {' and '.join(sorted(lacking))}. Write that in the class")
    return fitting[found["name"]]
