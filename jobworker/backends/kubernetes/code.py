"""Where in a manifest a shell or another parser reads the text."""

from collections.abc import Iterator, Sequence
from typing import Any

from jobworker.backends.code import is_code_in_container, is_within_text, variables_in_code
from jobworker.backends.kubernetes.documents import place_in_document
from jobworker.backends.kubernetes.objects import value_at
from jobworker.job import Json


def is_code(manifest: Json, place: Sequence[str | int]) -> bool:
    match place_in_document(place):
        case ["spec", "entrypoint" | "jobId"] | [*_, "rayStartParams", _]:
            return True  # KubeRay joins these into a shell's line.
        case ["spec", "runtimeEnvYAML" | "entrypointResources"] | ["spec", "metadata", _]:
            return True  # These too, in double quotes, where `$NAME` and `$(command)` still act.
        case [*_, "script"] | [*_, "script", "source"]:  # As in Tekton and Argo.
            return True
        case ["data", str(key)]:  # A ConfigMap holds scripts, files of settings, and variables.
            return is_within_text(manifest, place) or key in _keys_in_code(_specs(manifest))
        case [*_, "javaOptions"]:
            return True
        case ["spec", "sparkConf", str(name)]:
            return name.endswith("JavaOptions")
    return is_code_in_container(manifest, place)


def _specs(manifest: Json) -> list[Any]:
    return [each.get("spec") for each in _entries(manifest.get("items"))]


def _keys_in_code(part: Any) -> Iterator[str]:
    """The keys of ConfigMaps that the kubelet may write in place of a `$(NAME)` in a container's code."""
    if isinstance(part, dict) and ("env" in part or "envFrom" in part):
        names = variables_in_code(part)
        for source in _entries(part.get("envFrom")):
            yield from (name.removeprefix(str(source.get("prefix") or "")) for name in names)
        for variable in _entries(part.get("env")):
            if str(variable.get("name")) in names:
                yield value_at(variable, "valueFrom.configMapKeyRef.key")
    if isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _keys_in_code(inner)


def _entries(given: Any) -> list[Json]:
    return [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
