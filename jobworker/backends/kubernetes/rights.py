"""Asks the cluster whether a connection may make the calls that it needs."""

from contextlib import suppress

import msgspec

from jobworker.backends.kubernetes.api import Api
from jobworker.backends.kubernetes.documents import COMPANION_PLURALS
from jobworker.backends.kubernetes.settings import KubernetesSettings
from jobworker.errors import Denied
from jobworker.job import Json

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_OBJECT_VERBS = ("create", "get", "list", "watch", "patch", "delete")


class _Verdict(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Verdict


def check_rights(api: Api, settings: KubernetesSettings) -> None:
    """For Jobs, and for the kinds that the connection adds. A review changes nothing."""
    resources = [("batch", "jobs"), *((kind.group, kind.plural) for kind in settings.kinds.values())]
    needed = [(verb, group, plural) for group, plural in resources for verb in _OBJECT_VERBS]
    needed += [("list", "", "pods"), ("delete", "", "pods"), ("get", "", "pods/log"), ("list", "", "events")]
    needed += [(verb, "", plural) for plural in COMPANION_PLURALS.values() for verb in ("create", "get")]
    lacking = [
        f"{verb} {plural}" for verb, group, plural in needed if not _may(api, settings, verb, group, plural)
    ]
    if len(lacking) == len(needed):
        raise Denied(
            f"its user has none of the rights that it needs in the namespace {settings.namespace}. "
            "Set namespace to the one that has its Role, or bind the Role to it there"
        )
    if lacking:
        raise Denied(
            f"in the namespace {settings.namespace}, its user may not {', '.join(lacking)}. "
            "Add that to its Role"
        )
    # An administrator has every right also in a namespace that does not exist. A Role needs one that does.
    with suppress(Denied):
        api.get(f"/api/v1/namespaces/{settings.namespace}", Json)


def _may(api: Api, settings: KubernetesSettings, verb: str, group: str, plural: str) -> bool:
    resource, _, subresource = plural.partition("/")
    asked = {
        "namespace": settings.namespace,
        "verb": verb,
        "group": group,
        "resource": resource,
        "subresource": subresource,
    }
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": asked},
    }
    return api.call("POST", _REVIEWS, review).json(_Review).status.allowed
