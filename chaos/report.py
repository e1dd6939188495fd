"""A run's result as text."""

from collections.abc import Iterator

from chaos.night import due_part
from chaos.scenario import Scenario
from chaos.trial import Result


def passed(scenario: Scenario, result: Result) -> bool:
    return not result.verdict.broken and all(wait <= scenario.poll_bound for wait, _ in result.poll_waits)


def lines(scenario: Scenario, result: Result) -> Iterator[str]:
    subject = "plain Celery" if scenario.plain else "jobworker"
    yield (
        f"{subject}, {scenario.trial}, seed {scenario.seed}: {result.accepted:,} jobs, "
        f"{result.runs:,} runs and {result.events:,} events in {result.seconds:.0f} s"
    )
    yield f"\n{'fault':<20}{'strikes':>8}{'calls or messages hit':>24}"
    for fault, count in sorted(result.strikes.items()):
        yield f"{fault:<20}{count:>8}{result.hits.get(fault, ''):>24}"
    yield ""
    if scenario.trial in ("storm", "night"):
        yield f"workers killed or frozen in the middle of a call: {result.hits['caught in a call']}"
    if result.workflows:
        yield f"workflows, whose steps are not counted among the jobs: {result.workflows}"
    if scenario.trial == "restore":
        yield f"jobs that Redis forgot, and that were submitted again: {result.forgotten}"
    yield f"processes that ended unasked: {result.crashes.total()}\n"
    for name, jobs in vars(result.verdict).items():
        yield f"{name.replace('_', ' '):<22}{len(jobs):>6}  {', '.join(jobs[:3])}"
    if waits := ", ".join(f"{wait:.1f} s ({runs} runs)" for wait, runs in result.poll_waits):
        yield f"longest wait for a poll after a lone kill, against {scenario.poll_bound:g} s: {waits}"
    for kind, bound in (scenario.pace or {}).items():
        longest = result.longest_waits[kind]
        yield f"a healthy job's longest wait for its {kind}, against {bound:g} s: {longest:.1f} s"
    for team, part in result.shares.items():
        yield f"the {team} team's part of the starts, against {due_part(team):.0%}: {part:.0%}"
    yield "\nPASSED" if passed(scenario, result) else "\nFAILED"
