"""Whole workflows of trivial commands, beside Prefect, Airflow and Dagster"""

from benchmarks.effort import Effort
from benchmarks.figures import Figure, Target, at_least, at_most, ratio
from benchmarks.orchestrators.systems import PEERS, SYSTEMS
from benchmarks.orchestrators.trial import Figures, try_out


def measure(effort: Effort) -> list[Figure]:
    # All are made before any is run, so that a missing one costs no time.
    systems = {name: system() for name, system in SYSTEMS.items()}
    return compare({name: try_out(name, system, effort) for name, system in systems.items()})


def compare(taken: dict[str, Figures]) -> list[Figure]:
    ours, floor = taken["jobworker"], taken["subprocess"]

    def against_the_best(subject: str, field: str, target: Target) -> Figure:
        best = min(PEERS, key=lambda name: getattr(taken[name], field).value)
        label = f"{subject}: jobworker / the best peer"
        figure = ratio(label, getattr(ours, field), getattr(taken[best], field), target)
        figure.note = best
        return figure

    return [
        *(figure for alike in zip(*taken.values(), strict=True) for figure in alike),
        ratio("the chain: jobworker / subprocess", ours.chain, floor.chain),
        ratio("the chain: jobworker / Prefect", ours.chain, taken["Prefect"].chain, at_most(3)),
        *(
            ratio(f"the chain: {name} / jobworker", taken[name].chain, ours.chain, at_least(10))
            for name in PEERS
            if name != "Prefect"
        ),
        ratio("the fan-out: jobworker / subprocess", ours.fan_out, floor.fan_out),
        against_the_best("the fan-out", "fan_out", at_most(1)),
        against_the_best("the chain's CPU", "chain_cpu", at_most(0.5)),
        against_the_best("the fan-out's CPU", "fan_out_cpu", at_most(0.5)),
        against_the_best("peak memory", "memory", at_most(0.5)),
    ]
