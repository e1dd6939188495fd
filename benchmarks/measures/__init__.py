"""Each measure is a module with `measure(effort)`. The first line of its docstring is its title."""

from benchmarks.measures import (
    admission,
    airflow,
    command,
    events,
    footprint,
    growth,
    idle,
    large,
    latency,
    listing,
    million,
    poll,
    released,
    scale,
    shell,
    short,
    slow,
    submit,
    table,
    web,
    workers,
    workflows,
)

MEASURES = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        poll,
        airflow,
        listing,
        short,
        submit,
        events,
        latency,
        scale,
        million,
        idle,
        footprint,
        slow,
        large,
        growth,
        workers,
        released,
        admission,
        workflows,
        shell,
        table,
        web,
        command,
    )
}
