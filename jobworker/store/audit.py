"""The trail of who did what."""

import logging
from collections.abc import Iterator

from jobworker.job import Action
from jobworker.store.scripts import Subject, Text, script

log = logging.getLogger(__name__)


class Audit(Subject):
    def newest_first(self, since: int | None, before: str | None) -> Iterator[Action]:
        while entries := self._read(since, before):
            for entry_id, text in entries:
                try:
                    yield Action.stored(entry_id, text)
                except ValueError as error:
                    log.error("skipped a damaged entry of the audit trail: %s", error)
            before = entries[-1][0]

    @script("audit/read", "read")
    def _read(self, since: int | None, before: str | None) -> list[tuple[str, Text]]: ...
