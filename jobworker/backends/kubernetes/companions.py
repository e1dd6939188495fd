"""Makes a job's ConfigMaps and Services. They come after its object, so that it owns them from the start."""

from collections.abc import Sequence
from contextlib import suppress

from jobworker.backends.kubernetes.api import AlreadyExists, Api
from jobworker.backends.kubernetes.documents import COMPANION_PLURALS, title
from jobworker.backends.kubernetes.objects import STRICT, Collection, Object, with_value
from jobworker.errors import JobworkerError, RunMissing, Unavailable
from jobworker.http import segment
from jobworker.job import Json


def rehearse(api: Api, collection: Collection, companions: Sequence[Json]) -> None:
    """Have the cluster refuse any that it would, while there is no run yet."""
    for companion in companions:
        api.call("POST", _path(collection, companion), companion, {**STRICT, "dryRun": "All"}).json(Object)


def create(api: Api, collection: Collection, owner: Object, companions: Sequence[Json]) -> None:
    """Safe to repeat. The run exists, so no error may say that nothing was done."""
    reference = {
        "apiVersion": collection.kind.api_version,
        "kind": collection.kind_name,
        "name": owner.metadata.name,
        "uid": owner.metadata.uid,
    }
    for companion in companions:
        try:
            _create(api, collection, with_value(companion, "metadata.ownerReferences", [reference]))
        except JobworkerError as error:  # It may also be that the worker is stopping.
            raise Unavailable(f"{title(companion)} is yet to be made: {error}") from None


def _create(api: Api, collection: Collection, companion: Json) -> None:
    path = _path(collection, companion)
    try:  # A full quota would refuse it although it exists.
        api.get(f"{path}/{segment(companion['metadata']['name'])}", Object)
    except RunMissing:
        with suppress(AlreadyExists):
            api.call("POST", path, companion, STRICT).json(Object)


def _path(collection: Collection, companion: Json) -> str:
    return collection.core_path(COMPANION_PLURALS[companion["kind"]])
