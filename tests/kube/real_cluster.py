"""A namespace of a real control plane, behind the simulator's front, which counts calls and causes faults."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import yaml

from jobworker.simulators.kubernetes import KubernetesSimulator
from jobworker.simulators.server import Response
from tests.kube.node import Node, Played
from tests.support.waiting import eventually

ACCOUNT, ROLE, BINDING = yaml.safe_load_all(
    (Path(__file__).parents[2] / "deploy/kubernetes/rbac.yaml").read_text()
)


def rights_in(rules):
    return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}


class RealCluster(KubernetesSimulator):
    """Every answer is the real API server's.

    With `in_step`, a status call waits until the control plane has caught up with the plans, as the
    conformance suite expects. Otherwise it sees every state in between.
    """

    def __init__(self, plane, *, in_step=False):
        super().__init__()
        self.plane, self._in_step = plane, in_step
        self.namespace, self.admin_token = f"test-{secrets.token_hex(4)}", plane.admin_token
        self._core = f"/api/v1/namespaces/{self.namespace}"
        self.rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.namespace}"
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        plane.call("POST", f"{self._core}/serviceaccounts", ACCOUNT)
        plane.call("POST", f"{self.rbac}/roles", ROLE)
        plane.call("POST", f"{self.rbac}/rolebindings", BINDING)
        self.token = self._new_token()
        self.grant(ROLE["rules"])
        self._node = Node(plane, self.namespace, self.waits_for)
        self._stopped, self._threads = threading.Event(), ThreadPoolExecutor()

    def start(self):
        self._node.start()
        self._playing = self._threads.submit(self._keep_playing)
        return super().start()

    def stop(self):
        super().stop()
        self._stopped.set()
        self._threads.shutdown()
        self._node.stop()
        self._playing.result()

    def route(self, method, pattern, kind, handler):
        super().route(method, pattern, kind, self._forward)

    def authenticate(self, request):
        return None

    def grant(self, rules):
        def in_force():
            review = {"spec": {"namespace": self.namespace}}
            path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
            granted = self.plane.call("POST", path, review, token=self.token)["status"]["resourceRules"]
            return {right for right in rights_in(granted) if not right[1].startswith("selfsubject")}

        self.plane.call("PATCH", f"{self.rbac}/roles/jobworker", {"rules": rules})
        eventually(lambda: in_force() == rights_in(rules))

    def set_quota(self, hard):
        path = f"{self._core}/resourcequotas"
        self.plane.call("DELETE", f"{path}/quota", allow=[404])
        if hard:
            self.plane.call("POST", path, {"metadata": {"name": "quota"}, "spec": {"hard": hard}})
            eventually(lambda: self.plane.call("GET", f"{path}/quota")["status"].get("used"))

    def _new_token(self):
        def is_known():
            return self.plane.call("GET", "/api", token=token, allow=[401])

        issued = self.plane.call("POST", f"{self._core}/serviceaccounts/jobworker/token", {"spec": {}})
        token = issued["status"]["token"]
        eventually(is_known)
        return token

    def _keep_playing(self):
        while not (self._in_step or self._stopped.wait(0.05 + len(self.runs) / 500)):
            self._node.play()

    def _forward(self, request, *parts):
        if self._in_step and request.kind in ("status", "pods"):
            runs = self.runs.values()
            marks = [run.mark for run in runs if request.holds(run.mark[-20:])]
            eventually(lambda: not marks or self._node.play(None if marks[1:] else marks[0]), timeout=60)
        headers = {name: request.headers[name] for name in ("Authorization", "Accept", "Content-Type")}
        is_watch = request.kind == "watch"
        with self.unlocked() if is_watch else nullcontext():
            reply = self.plane.session.request(
                "GET" if is_watch else request.method,
                self.plane.url + request.path,
                params=request.query,
                data=request.body,
                headers=headers,
            )
        if request.kind == "create" and reply.ok:
            made = reply.json()
            self._node.played[made["metadata"]["uid"]] = Played(self.add_object(made), parts[1])
        passed_on = {
            name: reply.headers[name] for name in ("Content-Type", "Retry-After") if name in reply.headers
        }
        return Response(reply.status_code, reply.content, passed_on)
