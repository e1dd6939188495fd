"""The night's workflow. Each step is a real command, which notes its input in the journal."""

import json
from typing import Any

from chaos.command import INPUT, OUTPUTS
from chaos.machine import Machine
from chaos.scenario import WorkflowOrder
from jobworker.job import Json

ITEMS_AT_ONCE, POKES = 2, 3
COUNTED, MARKED = "counted", "marked"
"""What `total` returns, and what it is given in place of that when it is marked as succeeded."""

_WARN_TICKS, _DEADLINE_TICKS = 5, 60
_GOOD, _BAD, _ENDLESS = "succeeded 0", "failed 0", "succeeded inf"


def input_of(order: WorkflowOrder, index: int) -> str:
    return f"{order.name}-part-{index}"


def failures_of(order: WorkflowOrder, index: int) -> int:
    """The second item fails once, and its own retry mends that. Failing twice takes a retry by hand."""
    return 0 if index != 1 else 2 if order.fate == "retried" else 1


def definition(order: WorkflowOrder, machine: Machine, tick: float) -> Json:
    def run(step: str, *plans: str, given: Any = "", returns: Json | None = None) -> Json:
        variables = {INPUT: given, OUTPUTS: json.dumps(returns or {})}
        spec = machine.command(f"{order.name}/{step}", plans or [_GOOD]) | {"env": variables}
        return {"connection": "shell", "spec": spec}

    items = [_item(order, index) for index in range(len(order.durations))]
    plans = [f"${{item.plans.{attempt}}}" for attempt in range(3)]
    load = run("load[${index}]", *plans, given={"$value": "item.input"}, returns={"loaded": "${item.input}"})
    fan_out = {"for_each": "after.list.outputs.items", "max_active": ITEMS_AT_ONCE}
    total = run(
        "total",
        _BAD if order.fate == "marked" else _GOOD,
        given="${after.load.outputs.results}",
        returns={"word": COUNTED},
    )
    steps = {
        "wait": run("wait", *[_BAD] * (POKES - 1), _GOOD) | {"poke_interval": tick},
        "list": run("list", returns={"items": items}) | {"after": "wait"},
        "load": load | fan_out | {"after": "list", "retries": 1, "retry_delay": 0},
        "total": total | {"after": "load"},
        "branch": run("branch") | {"after": "total", "if": "after.total.outputs.word == 'never'"},
        "twig": run("twig") | {"after": "branch"},
        "publish": run("publish", given="${after.total.outputs.word}")
        | {"after": ["total", "twig"], "when": "none_failed", "if": "after.total.outputs.word != 'never'"}
        | {"approval": "Publish?"},
        "alarm": run("alarm") | {"after": "publish", "when": "failed"},
        "clean": run("clean") | {"after": "alarm", "when": "always"},
    }
    timers = {"warn_after": _WARN_TICKS * tick, "deadline": _DEADLINE_TICKS * tick}
    return {"name": order.name, "steps": steps, **(timers if order.fate == "unanswered" else {})}


def _item(order: WorkflowOrder, index: int) -> Json:
    """It has a plan for each of three attempts."""
    last = _ENDLESS if (order.fate, index) == ("cancelled", 0) else f"succeeded {order.durations[index]}"
    plans = [_BAD if attempt < failures_of(order, index) else last for attempt in range(3)]
    return {"input": input_of(order, index), "plans": plans}
