"""Changes to an object that exists: holding it with the finalizer, stopping it, and letting go of it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from jobworker.backends.kubernetes.api import Api, Conflict
from jobworker.backends.kubernetes.objects import (
    CANCELLED_ANNOTATION,
    DELETE_AT_ANNOTATION,
    FINALIZER,
    KEEP_ANNOTATION,
    MARK_LABEL,
    Collection,
    Object,
    Pod,
    with_value,
)
from jobworker.backends.kubernetes.pods import visible_pods
from jobworker.backends.kubernetes.states import read_status, was_stopped, work_left
from jobworker.errors import BadRequest, CredentialError, Denied, Refused, RunMissing, Unavailable
from jobworker.http import segment
from jobworker.job import Json

_TRIES = 3
_LOOK_AGAIN = 60
# An attached object has this for a mark while it is held, so that one selector finds all that we hold.
_ATTACHED = "attached"

T = TypeVar("T")


def hold(api: Api, collection: Collection, found: Object) -> None:
    """Keep an attached object, which could otherwise be deleted before a poll sees its end."""
    if FINALIZER not in found.metadata.finalizers and not found.metadata.deletion_timestamp:
        # It can be followed without, and the next poll tries again.
        with suppress(Refused, CredentialError, Unavailable):
            patch(api, collection, found, {"metadata": _holding(found)})


def cancel(api: Api, collection: Collection, name: str) -> None:
    def stop(found: Object, is_last_try: bool) -> None:
        metadata, reading = found.metadata, read_status(found, collection.kind)
        # A Job that has met its criteria is certain to succeed, and stops its own pods.
        has_succeeded = collection.is_jobs and reading.word == "SuccessCriteriaMet"
        if (reading.ended or has_succeeded) and not was_stopped(found, reading):
            pods = [] if collection.is_jobs else visible_pods(api, collection, [name])[name]
            if not work_left(collection, found, reading, pods):
                return
        if CANCELLED_ANNOTATION not in metadata.annotations and not metadata.deletion_timestamp:
            changes: Json = {"annotations": {CANCELLED_ANNOTATION: "true"}}
            if FINALIZER not in metadata.finalizers:  # It was attached, and must stay until its pods go.
                changes |= _holding(found)
            elif not is_last_try:
                # The version keeps a run that has just ended from being called cancelled. But a large
                # Job's status never rests, and it must be stopped too.
                changes["resourceVersion"] = metadata.resource_version
            with suppress(Refused, CredentialError):  # A policy against changes must not keep it running.
                patch(api, collection, found, {"metadata": changes})
        delete_with_pods(api, collection, found)

    _change(api, collection, name, stop)


def release(api: Api, collection: Collection, name: str) -> float | None:
    """Returns the seconds until the object is to be deleted, if the cluster will not do that itself."""

    def let_go(found: Object, _: bool) -> float | None:
        if FINALIZER in found.metadata.finalizers:
            found = _remove_finalizer(api, collection, found)
        keep, delete_at = _seconds(found, KEEP_ANNOTATION), _seconds(found, DELETE_AT_ANNOTATION)
        if delete_at is None:
            if keep is None or (collection.is_jobs and found.at(collection.kind.ttl) == keep):
                return None
            if not read_status(found, collection.kind).ended:  # It was abandoned.
                return max(keep, _LOOK_AGAIN)
            delete_at = int(time.time()) + keep
            patch(
                api, collection, found, {"metadata": {"annotations": {DELETE_AT_ANNOTATION: str(delete_at)}}}
            )
        if (left := delete_at - time.time()) > 0:
            return left
        delete_with_pods(api, collection, found)
        return None

    try:
        return _change(api, collection, name, let_go)
    except BadRequest as error:  # An admission policy says no in this way. Unlike this, `Denied` is repeated.
        raise Denied(str(error)) from None


def discard(api: Api, collection: Collection, name: str) -> None:
    """If it still has our finalizer, it goes when it is released."""
    _change(api, collection, name, lambda found, _: delete_with_pods(api, collection, found))


def delete_with_pods(api: Api, collection: Collection, found: Object) -> None:
    """Without a policy, a Job's pods would be left running."""
    options = {"propagationPolicy": "Foreground", "preconditions": {"uid": found.metadata.uid}}
    with suppress(RunMissing):
        api.call("DELETE", collection.path_of(found.metadata.name), options).json(Json)


def delete_pod(api: Api, collection: Collection, pod: Pod) -> None:
    with suppress(RunMissing):
        api.call("DELETE", f"{collection.core_path('pods')}/{segment(pod.name)}").json(Json)


def _holding(found: Object) -> Json:
    """The metadata to patch. A merge patch replaces a whole list, so it needs the version."""
    metadata = found.metadata
    return {
        "resourceVersion": metadata.resource_version,
        "finalizers": [*metadata.finalizers, FINALIZER],
        "labels": {MARK_LABEL: metadata.labels.get(MARK_LABEL, _ATTACHED)},
    }


def _remove_finalizer(api: Api, collection: Collection, found: Object) -> Object:
    """The same patch gives a Job its own time to live. An attached object is its owner's to delete."""
    metadata, ttl_path = found.metadata, collection.kind.ttl
    others = [each for each in metadata.finalizers if each != FINALIZER]
    changes: Json = {"resourceVersion": metadata.resource_version, "finalizers": others}
    if metadata.labels.get(MARK_LABEL) == _ATTACHED:
        changes["labels"] = {MARK_LABEL: None}
    # An operator's spec is never changed: Spark's takes that as an order to run it again.
    elif (keep := _seconds(found, KEEP_ANNOTATION)) is not None and ttl_path and collection.is_jobs:
        with suppress(BadRequest, Denied):  # A policy may forbid this too.
            return patch(api, collection, found, with_value({"metadata": changes}, ttl_path, keep))
    return patch(api, collection, found, {"metadata": changes})


def patch(api: Api, collection: Collection, found: Object, changes: Json) -> Object:
    return api.call("PATCH", collection.path_of(found.metadata.name), changes).json(Object)


def _change(api: Api, collection: Collection, name: str, change: Callable[[Object, bool], T]) -> T | None:
    """Read the object and change it, again if a controller wrote in between. `None` if it is gone.

    `change` is also told whether this is the last try.
    """
    path = collection.path_of(name)
    with suppress(RunMissing):
        for _ in range(_TRIES - 1):
            with suppress(Conflict):
                return change(api.get(path, Object), False)
        return change(api.get(path, Object), True)
    return None


def _seconds(found: Object, annotation: str) -> int | None:
    """One of our annotations about when to delete it. They mean nothing once that has begun."""
    text = "" if found.metadata.deletion_timestamp else found.metadata.annotations.get(annotation, "")
    return int(text) if text.isdecimal() and len(text) < 12 else None
