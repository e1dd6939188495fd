"""A new command or route must get a line in the table of every feature."""

import re

import typer

from benchmarks.wide.features import FEATURES
from jobworker.__main__ import command_line
from jobworker.web.guard import API

PROCESSES = {"demo", "simulate", "up", "worker", "beat", "flower", "web"}
# These set up or take down, or only pass a call on to a service.
UNTIMED_COMMANDS = {"init", "try", "forget", "service"}
UNTIMED_ROUTES = {"POST /connections/{id}/forget", "POST /sinks/{id}/forget", "POST /jobs/{id}/attach"}


def test_every_command_is_timed():
    commands = typer.main.get_command(command_line()).commands
    names = {
        f"{name} {inner}".strip()
        for name, command in commands.items()
        for inner in getattr(command, "commands", [""])
    }
    timed = {" ".join(each.command.split()[:words]) for each in FEATURES for words in (1, 2)}
    assert names - timed == PROCESSES | UNTIMED_COMMANDS


def test_every_route_of_the_api_is_timed(site):
    paths = site.get(f"{API}/openapi.json").json()["paths"]
    routes = {
        f"{method.upper()} {path.removeprefix(API)}"
        for path, methods in paths.items()
        for method in methods
        if path.startswith(API)
    }
    timed = [each.api.partition("?")[0] for each in FEATURES]
    patterns = {route: re.compile(route.replace("{id}", "[^/]+")) for route in routes}
    assert {
        route for route, each in patterns.items() if not any(map(each.fullmatch, timed))
    } == UNTIMED_ROUTES
