"""A stored Job, or an operator's resource, with its pods."""

import time
import uuid
from dataclasses import dataclass, field

from jobworker.job import Json
from jobworker.simulators.kubernetes.controllers import Controller
from jobworker.simulators.kubernetes.node import DELETING_CODES, REPLICA_TYPE, pod_status, timestamp
from jobworker.simulators.kubernetes.wire import next_version
from jobworker.simulators.service import SimulatedRun

_COLLECTING = "foregroundDeletion"
_OPERATORS_POD: Json = {"spec": {"containers": [{"name": "main", "image": "example/operator"}]}}


def new_metadata() -> Json:
    return {"uid": str(uuid.uuid4()), "resourceVersion": next_version(), "creationTimestamp": timestamp()}


def pods_for(manifest: Json, controller: Controller) -> list[Json]:
    """A Job's all run at once, and none is tried again. An operator makes one, and one for each worker."""
    owner, spec = manifest["metadata"], manifest["spec"]
    template = spec["template"] if controller.kind == "Job" else _OPERATORS_POD
    labels = template.get("metadata", {}).get("labels", {}) | {controller.pod_label: owner["name"]}
    workers = spec.get("pytorchReplicaSpecs", {}).get("Worker", {}).get("replicas", 0)
    pods = []
    for index in range(spec.get("completions", 1 + workers)):
        role = {REPLICA_TYPE: "worker" if index else "master"} if workers else {}
        metadata = {
            "name": f"{owner['name']}-{index}",
            "namespace": owner["namespace"],
            "labels": labels | role,
        }
        pod = {"metadata": metadata, "spec": template["spec"]}
        if spec.get("completionMode") == "Indexed":
            pod["spec"] = template["spec"] | {"hostname": f"{owner['name']}-{index}"}
            metadata["annotations"] = {"batch.kubernetes.io/job-completion-index": str(index)}
        pods.append(pod)
    return pods


@dataclass
class Workload:
    controller: Controller
    manifest: Json
    run: SimulatedRun
    pods: list[Json] = field(default_factory=list)
    refusal: str | None = None
    """Why its pods were last refused."""
    _pods_made: int = 0
    _orphans_pods: bool = False

    def __post_init__(self) -> None:
        self._first_version = self.version

    @property
    def version(self) -> int:
        return int(self.metadata["resourceVersion"])

    def event_since(self, version: int) -> Json:
        """All its changes since then, as one event of a watch."""
        kind = "DELETED" if self.is_gone else "ADDED" if self._first_version > version else "MODIFIED"
        return {"type": kind, "object": self.manifest}

    @property
    def metadata(self) -> Json:
        metadata: Json = self.manifest["metadata"]
        return metadata

    @property
    def is_gone(self) -> bool:
        return self.run.missing or (self._is_deleted and not self.metadata.get("finalizers"))

    @property
    def needs_pods(self) -> bool:
        return not (self._pods_made or self._is_deleted)

    def make_pods(self) -> None:
        self.pods = pods_for(self.manifest, self.controller)
        self._pods_made = len(self.pods)
        for pod in self.pods:
            pod["metadata"] |= new_metadata()

    def refuse_pods(self, why: str) -> None:
        """Its plan starts once it has them."""
        self.refusal, self.run.created = why, time.monotonic()

    def advance(self, waits_for: str | None) -> None:
        """Do what the node and the controllers would have done by now."""
        run = self.run
        if self._pods_made:
            self._report(waits_for)
            ttl = self.manifest["spec"].get("ttlSecondsAfterFinished") if self._is_job else None
            expired = ttl is not None and time.monotonic() >= run.ends + ttl
            if not self._is_deleted and (expired or run.phase == "cancelled"):
                self.delete("Foreground")
        finalizers = self.metadata.get("finalizers", [])
        if _COLLECTING in finalizers and (run.ended or not self.pods):
            self.pods = []
            self.update({"metadata": {"finalizers": [each for each in finalizers if each != _COLLECTING]}})
        if self.is_gone and self._is_deleted and not self._orphans_pods:
            run.cancel()

    def delete(self, policy: str | None) -> None:
        self._orphans_pods = policy == "Orphan" or (policy is None and self._is_job)
        changes: Json = {"deletionTimestamp": self.metadata.get("deletionTimestamp") or timestamp()}
        if policy == "Foreground":
            changes["finalizers"] = list(dict.fromkeys([*self.metadata.get("finalizers", ()), _COLLECTING]))
            self.run.cancel()
            for pod in self.pods:
                pod["metadata"].setdefault("deletionTimestamp", timestamp())
        self.update({"metadata": changes})

    def update(self, patch: Json) -> None:
        self._store(_merged(self.manifest, patch))

    @property
    def _is_job(self) -> bool:
        return self.controller.kind == "Job"

    @property
    def _is_deleted(self) -> bool:
        return "deletionTimestamp" in self.metadata

    def _report(self, waits_for: str | None) -> None:
        run = self.run
        self._store(self.manifest | {"status": self.controller.status(run, self._pods_made)})
        # After a RayJob's deadline, KubeRay leaves its program running.
        is_stopped = run.phase == "timed_out" and self.controller.kind != "RayJob"
        deleting_codes = (*DELETING_CODES, "NodeLost") if self._is_job else DELETING_CODES
        if is_stopped or (run.phase == "failed" and run.plan.code in deleting_codes):
            self.pods = []
        for pod in self.pods:
            pod["status"] = pod_status(pod, run, waits_for)

    def _store(self, manifest: Json) -> None:
        if manifest != self.manifest:
            self.manifest = _merged(manifest, {"metadata": {"resourceVersion": next_version()}})


def _merged(document: Json, patch: Json) -> Json:
    """A JSON merge patch."""
    merged = dict(document)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key) or {}, value) if isinstance(value, dict) else value
    return merged
