"""The API server: its routes, its rights and its quotas."""

import json
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from jobworker.job import Json
from jobworker.simulators.kubernetes.companions import Companions
from jobworker.simulators.kubernetes.controllers import CONTROLLERS
from jobworker.simulators.kubernetes.node import pod_log
from jobworker.simulators.kubernetes.wire import next_version, not_found, page, refusal, selector
from jobworker.simulators.kubernetes.workload import Workload, new_metadata
from jobworker.simulators.server import Fault, Request, Response
from jobworker.simulators.service import ServiceSimulator, SimulatedRun

_JOB_FIELDS = {
    *("template", "selector", "manualSelector", "parallelism", "completions", "completionMode", "suspend"),
    *("backoffLimit", "backoffLimitPerIndex", "maxFailedIndexes", "podFailurePolicy", "successPolicy"),
    *("activeDeadlineSeconds", "ttlSecondsAfterFinished", "podReplacementPolicy", "managedBy"),
}
_VERBS = {"POST": "create", "GET": "get", "WATCH": "watch", "PATCH": "patch", "DELETE": "delete"}


class KubernetesSimulator(ServiceSimulator):
    """Its kinds of call are "create", "status", "watch", "patch", "cancel", "pods", "logs", "events",
    "review" and "companions", which are ConfigMaps and Services.
    """

    def __init__(self, port: int = 0) -> None:
        super().__init__(port)
        self.namespace = "jobs"
        self.token = secrets.token_urlsafe()
        self.admin_token = secrets.token_urlsafe()
        """One that `grant` does not restrict."""
        self.waits_for: dict[str, str] = {}
        """By a run's name, the reason that its pending pods give, such as "ImagePullBackOff"."""
        self._rules: Sequence[Json] | None = None
        self._quota: Mapping[str, int] = {}
        self._oldest_version = 0
        self._workloads: defaultdict[str, dict[tuple[str, str], Workload]] = defaultdict(dict)
        for plural, controller in CONTROLLERS.items():
            path = f"/apis/{controller.api_version}/namespaces/([^/]+)/({plural})"
            self.route("POST", path, "create", self._create)
            self.route("GET", path, "status", self._list)
            self.route("WATCH", path, "watch", self._watch)
            self.route("GET", f"{path}/([^/]+)", "status", self._get)
            self.route("PATCH", f"{path}/([^/]+)", "patch", self._patch)
            self.route("DELETE", f"{path}/([^/]+)", "cancel", self._delete)
        core = "/api/v1/namespaces/([^/]+)"
        self.route("GET", core, "review", self._namespace)
        self.route("GET", f"{core}/pods", "pods", self._pods)
        self.route("DELETE", f"{core}/pods/([^/]+)", "cancel", self._delete_pod)
        self.route("GET", f"{core}/pods/([^/]+)/log", "logs", self._log)
        self.route("GET", f"{core}/events", "events", self._events)
        companions, path = Companions(self._keeps, self._over_quota), f"{core}/(configmaps|services)"
        self.route("POST", path, "companions", companions.create)
        self.route("GET", path, "companions", companions.listing)
        self.route("GET", f"{path}/([^/]+)", "companions", companions.get)
        self.route("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "review", self._review)

    def settings(self) -> dict[str, Any]:
        return {"kind": "kubernetes", "url": self.url, "token": self.token, "namespace": self.namespace}

    def spec(self, name: str) -> Json:
        pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example/job"}]}
        spec = {"backoffLimit": 0, "template": {"spec": pod}}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}

    def grant(self, rules: Sequence[Json]) -> None:
        """Let `token` do only what these rules of a Role allow, and only in `namespace`."""
        self._rules = rules

    def set_quota(self, hard: Mapping[str, int]) -> None:
        """A ResourceQuota in `namespace`, on "count/jobs.batch", "pods", "configmaps" or "services"."""
        self._quota = hard

    def compact(self) -> None:
        """Forget the changes so far, so that a watch from an earlier version gets 410 Gone."""
        self._oldest_version = int(next_version())

    def answer(self, request: Request) -> tuple[Response | None, Fault | None]:
        if request.method == "GET" and request.query.get("watch", "").lower() in ("true", "1"):
            request.method = "WATCH"
        return super().answer(request)

    def authenticate(self, request: Request) -> Response | None:
        if request.headers.get("Authorization") not in (f"Bearer {self.token}", f"Bearer {self.admin_token}"):
            return refusal(401, "Unauthorized")
        if request.kind != "review" and not self._allows(request, *(asked := access_of(request))):
            return refusal(403, 'User "jobworker" cannot {} resource "{}" in "{}"'.format(*asked))
        return None

    def expire_tokens(self) -> None:
        self.token = secrets.token_urlsafe()

    def throttled(self, seconds: float) -> Response:
        """Priority and fairness answers in plain text."""
        headers = {"Retry-After": f"{seconds:g}", "Content-Type": "text/plain"}
        return Response(429, b"Too many requests, please try again later.\n", headers)

    def add_object(self, manifest: Json) -> SimulatedRun:
        """Count a new object as a run. One that reuses a name is another run, whose id ends in "+"."""
        metadata = manifest["metadata"]
        kind = [] if manifest["kind"] == "Job" else [manifest["kind"]]
        run_id = "/".join((metadata["namespace"], *kind, metadata["name"]))
        while run_id in self.runs:
            run_id += "+"
        name = metadata.get("annotations", {}).get("jobworker/name", metadata["name"])
        return self.add_run(run_id, name, metadata.get("labels", {}).get("jobworker/mark"), manifest)

    def _allows(self, request: Request, verb: str, resource: str, namespace: str) -> bool:
        if self._rules is None or request.headers["Authorization"] == f"Bearer {self.admin_token}":
            return True
        granted = any(verb in rule["verbs"] and resource in rule["resources"] for rule in self._rules)
        return granted and namespace == self.namespace

    def _review(self, request: Request) -> Response:
        asked = request.json()["spec"]["resourceAttributes"]
        resource = "/".join(filter(None, (asked["resource"], asked.get("subresource"))))
        allowed = self._allows(request, asked["verb"], resource, asked["namespace"])
        return Response(201, request.json() | {"status": {"allowed": allowed}})

    def _namespace(self, request: Request, name: str) -> Response:
        return Response(200, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def _create(self, request: Request, namespace: str, plural: str) -> Response:
        manifest = request.json()
        metadata = manifest["metadata"]
        name = metadata.setdefault("name", metadata.get("generateName", "") + secrets.token_hex(3)[:5])
        if plural == "jobs" and (refused := self._admit_job(request, namespace, manifest)):
            return refused
        if self._find(namespace, plural, name):
            return refusal(409, f'{plural} "{name}" already exists', "AlreadyExists", {"name": name})
        metadata |= new_metadata() | {"namespace": namespace}
        workload = Workload(CONTROLLERS[plural], manifest, self.add_object(manifest))
        self._workloads[namespace][plural, name] = workload
        self._advance(workload)
        return Response(201, manifest)

    def _admit_job(self, request: Request, namespace: str, manifest: Json) -> Response | None:
        """A quota is checked before the name is, so it also refuses a Job that exists."""
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        if request.query.get("fieldValidation") == "Strict" and (unknown := spec.keys() - _JOB_FIELDS):
            return refusal(400, f'strict decoding error: unknown field "spec.{min(unknown)}"')
        if len(name) > 63 or spec["template"]["spec"].get("restartPolicy") not in ("Never", "OnFailure"):
            return refusal(422, f'Job.batch "{name}" is invalid', "Invalid", {"name": name})
        jobs = (each for each in self._current(namespace) if each.controller.kind == "Job")
        if over := self._over_quota(namespace, "count/jobs.batch", jobs):
            return refusal(403, f'jobs.batch "{name}" {over}')
        return None

    def _over_quota(self, namespace: str, resource: str, used: Iterable[object]) -> str | None:
        limit = self._quota.get(resource) if namespace == self.namespace else None
        if limit is None or len(list(used)) < limit:
            return None
        return f"is forbidden: exceeded quota: quota, requested: {resource}=1, limited: {resource}={limit}"

    def _list(self, request: Request, namespace: str, plural: str) -> Response:
        selected = self._selected(request, namespace, plural)
        return page(request, [each.manifest for each in selected if self._advance(each)])

    def _watch(self, request: Request, namespace: str, plural: str) -> Response:
        """Its events come together at the end, and not as they happen."""
        since = int(request.query.get("resourceVersion") or 0)
        if 0 < since < self._oldest_version:
            events = [{"type": "ERROR", "object": refusal(410, "too old resource version", "Expired").body}]
        else:
            with self.unlocked():
                time.sleep(int(request.query.get("timeoutSeconds", 1)))
            selected = self._selected(request, namespace, plural)
            for each in selected:
                self._advance(each)
            changed = sorted(
                (each for each in selected if each.version > since), key=lambda each: each.version
            )
            events = [each.event_since(since) for each in changed if since or not each.is_gone]
        return Response(200, "".join(json.dumps(event) + "\n" for event in events).encode())

    def _selected(self, request: Request, namespace: str, plural: str) -> list[Workload]:
        selects = selector(request.query.get("labelSelector", ""))
        return [
            each
            for (kind, _), each in self._workloads[namespace].items()
            if kind == plural and selects(each.metadata.get("labels", {}))
        ]

    def _get(self, request: Request, namespace: str, plural: str, name: str) -> Response:
        workload = self._find(namespace, plural, name)
        return Response(200, workload.manifest) if workload else not_found(plural, name)

    def _patch(self, request: Request, namespace: str, plural: str, name: str) -> Response:
        if not (workload := self._find(namespace, plural, name)):
            return not_found(plural, name)
        version = request.json().get("metadata", {}).get("resourceVersion")
        if version not in (None, workload.metadata["resourceVersion"]):
            return refusal(409, f'Operation cannot be fulfilled on "{name}": the object has been modified')
        workload.update(request.json())
        self._advance(workload)
        return Response(200, workload.manifest)

    def _delete(self, request: Request, namespace: str, plural: str, name: str) -> Response:
        if not (workload := self._find(namespace, plural, name)):
            return not_found(plural, name)
        options: Json = request.query | (request.json() if request.body else {})
        if options.get("preconditions", {}).get("uid") not in (None, workload.metadata["uid"]):
            return refusal(409, f'Precondition failed: "{name}" has another uid')
        workload.delete(options.get("propagationPolicy"))
        self._advance(workload)
        return Response(200, workload.manifest)

    def _pods(self, request: Request, namespace: str) -> Response:
        selects = selector(request.query.get("labelSelector", ""))
        owners = [
            each
            for each in self._workloads[namespace].values()
            if any(selects(pod["metadata"]["labels"]) for pod in each.pods)
        ]
        return page(request, [pod for each in owners if self._advance(each) for pod in each.pods])

    def _delete_pod(self, request: Request, namespace: str, name: str) -> Response:
        for workload in self._workloads[namespace].values():
            for pod in workload.pods:
                if pod["metadata"]["name"] == name:
                    workload.pods.remove(pod)
                    return Response(200, pod)
        return not_found("pods", name)

    def _log(self, request: Request, namespace: str, name: str) -> Response:
        for workload in self._workloads[namespace].values():
            for pod in workload.pods:
                if pod["metadata"]["name"] == name and self._advance(workload):
                    log = pod_log(pod, workload.run, request.query)
                    return Response(200, log, {"Content-Type": "text/plain"})
        return not_found("pods", name)

    def _events(self, request: Request, namespace: str) -> Response:
        selects, events = selector(request.query.get("fieldSelector", "")), []
        for each in filter(lambda each: each.refusal, self._workloads[namespace].values()):
            about = {"kind": each.controller.kind, "name": each.metadata["name"], "uid": each.metadata["uid"]}
            reason = "FailedCreate" if about["kind"] == "Job" else "FailedCreatePod"
            if selects({"reason": reason} | {f"involvedObject.{key}": about[key] for key in about}):
                event = {"involvedObject": about, "reason": reason, "message": each.refusal}
                events.append({"metadata": {"name": about["uid"]}} | event)
        return page(request, events)

    def _find(self, namespace: str, plural: str, name: str) -> Workload | None:
        workload = self._workloads[namespace].get((plural, name))
        return workload if workload and self._advance(workload) else None

    def _keeps(self, namespace: str, owner: Json) -> bool:
        plural = next(plural for plural, each in CONTROLLERS.items() if each.kind == owner["kind"])
        workload = self._find(namespace, plural, owner["name"])
        return workload is not None and workload.metadata["uid"] == owner["uid"]

    def _current(self, namespace: str) -> Iterator[Workload]:
        return filter(self._advance, self._workloads[namespace].values())

    def _advance(self, workload: Workload) -> bool:
        """Returns whether it still exists. Nothing happens between calls, so each call catches up."""
        if workload.needs_pods:
            namespace = workload.metadata["namespace"]
            alive = (
                pod for each in self._workloads[namespace].values() if not each.run.ended for pod in each.pods
            )
            if over := self._over_quota(namespace, "pods", alive):
                workload.refuse_pods(f'Error creating: pods "{workload.metadata["name"]}-0" {over}')
            else:
                workload.make_pods()
        workload.advance(self.waits_for.get(workload.run.name))
        return not workload.is_gone


def access_of(request: Request) -> tuple[str, str, str]:
    """The verb, the resource and the namespace that RBAC sees in a call."""
    namespace, plural, *rest = map(unquote, request.path.partition("/namespaces/")[2].split("/"))
    verb = "list" if request.method == "GET" and not rest else _VERBS[request.method]
    return verb, "/".join((plural, *rest[1:])), namespace
