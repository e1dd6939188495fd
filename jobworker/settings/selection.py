"""Which changes a sink asks for."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from jobworker.job import FAILURES, Record, State


class Selection(NamedTuple):
    states: Collection[State]
    late: bool
    connections: Collection[str]
    """Empty for all."""
    labels: Mapping[str, Collection[str]]
    workflows: bool = False
    steps: bool = True
    """If false, a workflow's events stand for the changes of its steps."""
    archives: bool = False
    """Whether it gets a `WholeJob` in place of a job's changes, and retention waits for it.

    It also gets the audit trail, which no filter narrows.
    """
    traces: bool = False
    """Whether a job's ending comes with a record for each attempt, whose `event` is `attempt`."""

    def wants(self, change: Record) -> bool:
        if change.about == "action":
            return self.archives
        return self._wants_its_kind(change) and self.passes_filters(change)

    def passes_filters(self, change: Record) -> bool:
        if self.connections and not self._wants_its_connection(change):
            return False
        own = change.labels if self.labels else {}
        return all(own.get(name) in values for name, values in self.labels.items())

    def _wants_its_kind(self, change: Record) -> bool:
        if change.about == "workflow" or change.event == "approval":
            return self.workflows
        if change.event:
            return self.late
        if not self.steps and self._is_told_by_its_workflow(change):
            return False
        if change.skipped:  # It alarms no one, but a sink that follows good endings and cancels needs it.
            return State.SUCCEEDED in self.states and State.CANCELLED in self.states
        if change.state in self.states:
            return True
        # A stuck job will not end by itself, so whoever waits to hear of failures would hear nothing.
        return bool(change.held) and any(state in self.states for state in FAILURES)

    def _wants_its_connection(self, change: Record) -> bool:
        if change.about == "job":
            return change.connection in self.connections
        # A workflow that was migrated while it was half made does not say which it has.
        return not change.connections or not change.connections.isdisjoint(self.connections)

    def _is_told_by_its_workflow(self, change: Record) -> bool:
        """A stuck step keeps its workflow from ending, and a step's own label does not pick its workflow."""
        return bool(change.workflow) and not change.held and self.labels.keys() <= {*change.workflow_labels}
