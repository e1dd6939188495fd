"""A private Kubernetes control plane: etcd, the API server and four controllers, on loopback only."""

import json
import os
import secrets
from contextlib import suppress

import psutil
import requests
import trustme

from jobworker.simulators.kubernetes.controllers import CONTROLLERS
from jobworker.simulators.ports import free_port
from tests.servers.rabbitmq import HOST
from tests.support.fleet import Process
from tests.support.waiting import eventually


class ControlPlane:
    def __init__(self, folder):
        self._folder, self._processes = folder, []
        self._port = free_port()
        self.url, self.admin_token = f"https://{HOST}:{self._port}", secrets.token_hex()
        self.authority, self.ca_file = trustme.CA(), str(folder / "ca.pem")
        self.authority.cert_pem.write_to_path(self.ca_file)
        self.session = requests.Session()
        self.session.trust_env, self.session.verify = False, self.ca_file

    def start(self):
        self._start_api_server(self._start_etcd())
        eventually(self._is_ready, timeout=180)
        # The garbage collector learns of later kinds only after half a minute.
        for plural, controller in CONTROLLERS.items():
            if plural != "jobs":
                self._define(plural, controller)
        self._start_controllers()
        assert self._listening() == {HOST}

    def close(self):
        for process in reversed(self._processes):
            process.kill()
        self.session.close()

    def call(self, method, path, body=None, *, patch="merge", allow=(), token=None, **query):
        """As the administrator. `None` for a status in `allow`."""
        headers = {"Authorization": f"Bearer {token or self.admin_token}"}
        if method == "PATCH":
            headers["Content-Type"] = f"application/{patch}-patch+json"
        reply = self.session.request(method, self.url + path, params=query, json=body, headers=headers)
        if reply.status_code in allow:
            return None
        assert reply.ok, reply.text
        return reply.json()

    def _start_etcd(self):
        clients, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
        self._run(
            "etcd",
            data_dir=self._folder / "etcd",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
        )
        return clients

    def _start_api_server(self, etcd):
        pem, tokens = self._folder / "server.pem", self._folder / "tokens.csv"
        certificate = self.authority.issue_cert(HOST, key_type=trustme.KeyType.RSA)
        certificate.private_key_and_cert_chain_pem.write_to_path(pem)
        tokens.write_text(f"{self.admin_token},admin,admin,system:masters\n")
        self._run(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address=HOST,
            advertise_address=HOST,
            secure_port=self._port,
            endpoint_reconciler_type="none",
            tls_cert_file=pem,
            tls_private_key_file=pem,
            client_ca_file=self.ca_file,
            token_auth_file=tokens,
            authorization_mode="RBAC",
            service_account_key_file=pem,
            service_account_signing_key_file=pem,
            service_account_issuer=self.url,
            disable_admission_plugins="ServiceAccount",
            kubelet_preferred_address_types="InternalIP",
        )

    def _start_controllers(self):
        kubeconfig = self._folder / "kubeconfig"
        cluster = {"server": self.url, "certificate-authority": self.ca_file}
        kubeconfig.write_text(json.dumps(kubeconfig_for(cluster, {"token": self.admin_token})))
        self._run(
            "kube-controller-manager",
            kubeconfig=kubeconfig,
            leader_elect="false",
            secure_port=0,
            controllers="job,garbagecollector,ttl-after-finished,resourcequota",
            kube_api_qps=1000,
            kube_api_burst=1000,
        )

    def _define(self, plural, controller):
        """An operator's kind, without its schema."""
        group, version = controller.api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
        names = {"plural": plural, "kind": controller.kind}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": names,
            "versions": [served | {"schema": schema}],
        }
        notes = {"api-approved.kubernetes.io": "unapproved"}  # A group under k8s.io must say.
        definition = {"metadata": {"name": f"{plural}.{group}", "annotations": notes}, "spec": spec}
        self.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        eventually(lambda: self.call("GET", f"/apis/{controller.api_version}/{plural}", allow=[404]))

    def _run(self, program, **flags):
        """With no variable of the caller's that could name another cluster or a proxy."""
        command = [program, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._folder)}
        self._processes.append(Process(command, environment, self._folder / f"{program}.log"))

    def _is_ready(self):
        for process in self._processes:
            assert process.alive, process.log[-3000:]
        with suppress(requests.ConnectionError):
            return self.session.get(f"{self.url}/readyz").ok
        return False

    def _listening(self):
        ours = [psutil.Process(process.popen.pid) for process in self._processes]
        return {each.laddr.ip for one in ours for each in one.net_connections() if each.status == "LISTEN"}


def kubeconfig_for(cluster, user, namespace=None):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "worker", "user": user}],
        "contexts": [
            {"name": "test", "context": {"cluster": "local", "user": "worker", "namespace": namespace}}
        ],
    }
