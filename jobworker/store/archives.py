"""Jobs with their specs and outputs, for the sinks that keep them."""

from collections.abc import Iterator, Sequence

import msgspec

from jobworker.job import WholeJob
from jobworker.store.parts import DAMAGED_OUTPUTS, decode_entries
from jobworker.store.records import readable_record
from jobworker.store.scripts import Subject, Text, script

_JOBS_A_CALL = 250


class Archives(Subject):
    def whole_jobs(self, ids: Sequence[str]) -> Iterator[dict[str, WholeJob | None]]:
        """In pages of about 2 MiB. `None` for a job that is gone, or whose record is damaged."""
        while ids:
            found = self._read_jobs(ids[:_JOBS_A_CALL])
            yield {
                job_id: _whole(*texts) if texts else None for job_id, texts in zip(ids, found, strict=False)
            }
            ids = ids[len(found) :]

    @script("outbox/read_jobs", "read")
    def _read_jobs(self, ids: Sequence[str]) -> list[list[Text] | None]:
        """For as many as fit into the reply: the record, the spec and the outputs."""


def _whole(record: bytes, spec: bytes, outputs: bytes) -> WholeJob | None:
    if not (job := readable_record(record)):
        return None
    specs, values = decode_entries("spec", [spec])[0], decode_entries("outputs", [outputs])[0]
    return WholeJob(
        **msgspec.structs.asdict(job),
        spec=specs[0] if specs else None,
        outputs=values[0] if values else DAMAGED_OUTPUTS,
    )
