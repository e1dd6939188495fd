"""Runs a manifest as an object, and follows it. Its name comes from the mark, so there is only one."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from jobworker.backends.base import Backend, Found, LogPage, Node, Request, Run, Status, Submission
from jobworker.backends.kubernetes import companions, lifecycle, logs
from jobworker.backends.kubernetes.api import AlreadyExists, Api
from jobworker.backends.kubernetes.code import is_code
from jobworker.backends.kubernetes.documents import Documents, read_documents, refuse_secrets
from jobworker.backends.kubernetes.failures import INFRASTRUCTURE_CODES, cause_of
from jobworker.backends.kubernetes.kinds import JOB
from jobworker.backends.kubernetes.manifest import (
    check_manifest,
    is_expanded,
    object_name,
    objects_for,
    warnings_for,
)
from jobworker.backends.kubernetes.objects import MARK_LABEL, STRICT, Collection, Object
from jobworker.backends.kubernetes.outputs import outputs_of
from jobworker.backends.kubernetes.pods import as_node, pods_of
from jobworker.backends.kubernetes.polling import statuses
from jobworker.backends.kubernetes.rights import check_rights
from jobworker.backends.kubernetes.settings import KubernetesSettings
from jobworker.backends.kubernetes.states import read_status
from jobworker.backends.kubernetes.watch import Watches
from jobworker.errors import Denied, InvalidSpec, Refused, RunMissing, Unavailable
from jobworker.job import Json
from jobworker.redaction import MASK

_RUN_ID = re.compile(r"(?:(?P<namespace>[a-z0-9-]+)/(?:(?P<kind>\w+)/)?)?(?P<name>[a-z0-9][a-z0-9.-]*)")


class KubernetesBackend(Backend[KubernetesSettings]):
    """Not `idempotent`: a full quota refuses a name that exists too, so only a lookup tells the two apart."""

    Settings = KubernetesSettings
    refuses_repeats = True
    # A hundred marks make a query of 4 KB, and proxies often take no more than 8.
    bulk_size = 100
    needs_release = True
    infrastructure_codes = INFRASTRUCTURE_CODES

    def __init__(self, settings: KubernetesSettings, gate: Callable[[], None] = lambda: None) -> None:
        super().__init__(settings, gate)
        self._api = Api(settings, gate)
        self._kinds = settings.all_kinds
        self._watches = Watches(self, self._api)

    def check(self, spec: Json) -> None:
        submission = Submission("", 1, spec)
        objects_for(submission, *self._read(submission), self.settings)

    def check_template(self, spec: Json) -> None:
        """A complaint of `check` may wait until the spec is stored, which is too late for a Secret."""
        refuse_secrets(spec)

    def literal(self, place: Sequence[str | int], text: str) -> str:
        return text.replace("$", "$$") if is_expanded(place) else text

    def is_code(self, spec: Json, place: Sequence[str | int]) -> bool:
        return is_code(spec, place)

    def warnings(self, spec: Json) -> Sequence[str]:
        documents = read_documents(spec, self._kinds)
        return list(warnings_for(documents, self._kinds[documents.job["kind"]]))

    def submit(self, submission: Submission) -> Run:
        given, collection = self._read(submission)
        objects = objects_for(submission, given, collection, self.settings)
        try:
            companions.rehearse(self._api, collection, objects.companions)
            made = self._api.call("POST", collection.path, objects.job, STRICT).json(Object)
        except AlreadyExists as error:
            # This is no refusal of the job: an earlier call has arrived since the lookup.
            raise Unavailable(str(error)) from None
        companions.create(self._api, collection, made, objects.companions)
        return _run(collection, made, submission)

    def finish_submit(self, submission: Submission, run: Run) -> None:
        given, collection = self._read(submission)
        try:
            wanted = objects_for(submission, given, collection, self.settings).companions
        except InvalidSpec:  # An earlier version made the run, without companions. It must still be followed.
            return
        if wanted:
            found = self._api.get(collection.path_of(self._locate(run)[1]), Object)
            if not (found.metadata.deletion_timestamp or read_status(found, collection.kind).ended):
                companions.create(self._api, collection, found, wanted)

    def preview(self, submission: Submission) -> Request:
        given, collection = self._read(submission)
        job, others, _ = objects_for(submission, given, collection, self.settings)
        url = f"{self.settings.endpoint}{collection.path}?{urlencode(STRICT)}"
        headers = {"Authorization": f"Bearer {MASK}"} if self.settings.token else {}
        body = {"apiVersion": "v1", "kind": "List", "items": [job, *others]} if others else job
        return Request("POST", url, headers, body)

    def verify(self) -> bool:
        check_rights(self._api, self.settings)
        return True

    def find(self, submission: Submission) -> Found:
        given, collection = self._read(submission)
        try:
            found = self._api.get(collection.path_of(object_name(given.job, submission.mark)), Object)
        except RunMissing:
            # The connection's namespace may change before a lost reply is looked up.
            return Found(memo={"namespace": collection.namespace})
        return Found([_run(collection, found, submission)])

    def poll(self, run: Run) -> Status:
        collection, name = self._locate(run)
        found = self._api.get(collection.path_of(name), Object)
        if _is_attached(run):
            lifecycle.hold(self._api, collection, found)
        return self._statuses(collection, [found])[collection.run_id(name)]

    def poll_many(self, runs: Sequence[Run]) -> Mapping[str, Status]:
        groups: defaultdict[str, list[Run]] = defaultdict(list)
        for run in runs:
            if not _is_attached(run):  # No mark selects an attached run.
                groups[run.id.rpartition("/")[0]].append(run)
        result: dict[str, Status] = {}
        for group in groups.values():
            try:
                result |= self._poll_together(group)
            except Refused:  # Single calls will show why, and the other namespaces and kinds go on in bulk.
                continue
        return result

    def cancel(self, run: Run) -> bool:
        lifecycle.cancel(self._api, *self._locate(run))
        return True

    def release_run(self, run: Run) -> float | None:
        return lifecycle.release(self._api, *self._locate(run))

    def discard_run(self, run: Run) -> None:
        lifecycle.discard(self._api, *self._locate(run))

    def outputs(self, run: Run, status: Status) -> Json:
        collection, name = self._locate(run)
        return outputs_of(collection, status.raw, pods_of(self._api, collection, name))

    def cause(self, run: Run, status: Status) -> str:
        collection, name = self._locate(run)
        found, pods = status.raw, pods_of(self._api, collection, name)
        cause = cause_of(self._api, collection, found, read_status(found, collection.kind), pods)
        status.code, status.infrastructure = cause.code, cause.infrastructure
        return cause.text

    def logs(self, run: Run, cursor: Any = None) -> LogPage:
        collection, name = self._locate(run)
        return logs.read(self._api, collection, name, cursor or {})

    def nodes(self, run: Run) -> Sequence[Node]:
        return [as_node(pod) for pod in pods_of(self._api, *self._locate(run))]

    def close(self) -> None:
        super().close()
        self._watches.close()
        self._api.close()

    def _poll_together(self, runs: Sequence[Run]) -> dict[str, Status]:
        collection, _ = self._locate(runs[0])
        selector = f"{MARK_LABEL} in ({','.join(run.handle['mark'] for run in runs)})"
        wanted = {run.id for run in runs}
        listed = self._api.list(collection.path, Object, {"labelSelector": selector})
        # A copy that someone made of an object has its labels too.
        objects = [found for found in listed if collection.run_id(found.metadata.name) in wanted]
        return self._statuses(collection, objects)

    def _statuses(self, collection: Collection, objects: Sequence[Object]) -> dict[str, Status]:
        by_name = statuses(self._api, collection, objects)
        for name, status in by_name.items():
            if not (status.state and status.state.ended):
                self._watches.keep_up(collection, collection.run_id(name))
                break
        return {collection.run_id(name): status for name, status in by_name.items()}

    def _read(self, submission: Submission) -> tuple[Documents, Collection]:
        documents = read_documents(submission.spec, self._kinds)
        check_manifest(job := documents.job, self._kinds)
        namespace = (submission.memo or {}).get("namespace") or job["metadata"].get("namespace")
        return documents, Collection(
            namespace or self.settings.namespace, job["kind"], self._kinds[job["kind"]]
        )

    def _locate(self, run: Run) -> tuple[Collection, str]:
        if not (parts := _RUN_ID.fullmatch(run.id)):
            raise RunMissing(f"{run.id!r} names no object. Write NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME")
        if (kind := parts["kind"] or JOB) not in self._kinds:
            raise Denied(f"the connection has no kind {kind!r}. Describe it under its kinds")
        namespace = parts["namespace"] or self.settings.namespace
        return Collection(namespace, kind, self._kinds[kind]), parts["name"]


def _is_attached(run: Run) -> bool:
    return "mark" not in run.handle


def _run(collection: Collection, found: Object, submission: Submission) -> Run:
    return Run(collection.run_id(found.metadata.name), handle={"mark": submission.mark})
