"""The checks on a job that need no Redis. A submit, a preview and a schedule's rehearsal all make these."""

from collections.abc import Callable
from typing import Any

from jobworker.errors import InvalidSpec
from jobworker.job import Json
from jobworker.spec.options import Options
from jobworker.spec.params import Params
from jobworker.spec.references import (
    Checks,
    check_params_hold_no_code,
    check_params_keep_types,
    checked_spec,
    is_typed,
    references_in,
)
from jobworker.spec.workflow import NoSpec, Step

BackendOf = Callable[[str], Checks]


def ways_of(connection: str, spec: Any, options: Options) -> list[tuple[str, Any]]:
    """The connection and the spec of each slice. A job without slices has just its own."""
    if not options.slices:
        return [(connection, spec)]
    return [(way.connection or connection, spec if way.spec is None else way.spec) for way in options.slices]


def check_job(backend_of: BackendOf, connection: str, spec: Json, options: Options) -> list[bytes]:
    """Returns the spec of each of its ways, as it is stored."""
    own_backend = backend_of(connection)  # An unknown one is an error even if every slice names another.
    options.check_effect()
    after = options.names
    try:
        if options.approval:
            references_in(options.approval, options.after or ())
    except InvalidSpec as error:
        raise InvalidSpec(f"approval: {error}") from None
    if isinstance(spec, NoSpec):
        return [b"{}" for _ in ways_of(connection, spec, options)]
    if not options.slices:
        return [checked_spec(own_backend, spec, after)]
    specs = []
    for number, (name, its_spec) in enumerate(ways_of(connection, spec, options)):
        try:
            specs.append(checked_spec(backend_of(name), its_spec, after))
        except InvalidSpec as error:
            raise InvalidSpec(f"slice {number}: {error}") from None
    return specs


def check_templates(backend_of: BackendOf, step: Step, options: Options, params: Params) -> None:
    """Check a step's specs as they were written, since `options` no longer shows where a parameter stood."""
    ways = [] if options.slices or step.only_asks else [(step.connection, step.spec)]
    slices = step.options.get("slices") or ()
    if any(map(is_typed, [slices, *slices])):
        raise InvalidSpec("$value cannot be a slice, or data would choose what runs. Use it for fields")
    for way, written in zip(options.slices or (), slices, strict=True):
        ways.append(
            (way.connection or step.connection, step.spec if way.spec is None else dict(written)["spec"])
        )
    for connection, template in ways:
        backend = backend_of(connection)
        backend.check_template(template)
        if is_typed(template) or "params" in repr(template):  # No other spec need be walked again.
            check_params_keep_types(backend, template, params)
            check_params_hold_no_code(backend, template, params)
