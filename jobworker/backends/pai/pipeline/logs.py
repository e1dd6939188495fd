"""Reads the logs of a run's nodes."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from jobworker.backends.base import LogPage
from jobworker.backends.pai.pipeline.api import PipelineApi
from jobworker.backends.pai.pipeline.replies import PipelineNode
from jobworker.redaction import redact

_PAGE_SIZE = 100
# Enough that a long log is not read at one walk of the tree a page; few enough that other nodes get a turn.
_PAGES_A_TURN = 10
# Lines may show some time after their node ended.
_LATE_LINES = timedelta(minutes=5)
_TAIL_LINES = 20

Offsets = Mapping[str, int | None]
"""How far each node's log has been read, by node id. `None` for one that will get no more lines."""


def new_lines(api: PipelineApi, run_id: str, cursor: Offsets) -> LogPage:
    """A turn's worth of each started node's new lines, prefixed by its path."""
    root = api.tree(api.get(run_id))
    lines: list[str] = []
    offsets = dict(cursor)  # a call that fails halfway must leave the caller's cursor as it was
    for node in root.walk() if root else ():
        if not node.node_id or not _has_run(node) or (offset := offsets.get(node.node_id, 0)) is None:
            continue
        entries = _entries(api, run_id, node.node_id, offset)
        lines += _prefixed(node, entries)
        complete = not entries and node.ended_at and datetime.now(UTC) - node.ended_at > _LATE_LINES
        offsets[node.node_id] = None if complete else offset + len(entries)
    return LogPage(lines, offsets)


def tail(api: PipelineApi, run_id: str, node: PipelineNode) -> list[str]:
    """A node's last lines."""
    if not node.node_id:
        return []
    page = api.logs(run_id, node.node_id, 0, _TAIL_LINES)
    if (total := page.total_count or 0) > _TAIL_LINES:
        page = api.logs(run_id, node.node_id, total - _TAIL_LINES, _TAIL_LINES)
    return _prefixed(node, page.logs or [])


def _has_run(node: PipelineNode) -> bool:
    return node.status in ("Running", "Succeeded", "Failed") or (
        node.started_at is not None and node.status != "Skipped"
    )


def _entries(api: PipelineApi, run_id: str, node_id: str, offset: int) -> list[str]:
    entries: list[str] = []
    for _ in range(_PAGES_A_TURN):
        page = api.logs(run_id, node_id, offset + len(entries), _PAGE_SIZE).logs or []
        entries += page
        if len(page) < _PAGE_SIZE:
            break
    return entries


def _prefixed(node: PipelineNode, entries: list[str]) -> list[str]:
    return [f"[{node.path}] {line}" for entry in entries for line in redact(entry).splitlines() or [""]]
