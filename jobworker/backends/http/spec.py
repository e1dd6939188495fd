"""What a table asks of a spec, and which of its texts are code."""

import hashlib
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from jobworker.backends.code import check_plain, is_code_in, is_code_in_container, value_at
from jobworker.backends.http.settings import HttpSettings
from jobworker.backends.http.templates import REFERENCE
from jobworker.errors import InvalidSpec
from jobworker.job import Json
from jobworker.spec import expressions
from jobworker.spec.params import as_text
from jobworker.spec.references import strings_in


def values_of(names: Iterable[str], spec: Json, mark: str) -> dict[str, Any]:
    """Of these references, the values that are known before there is a run."""
    values: dict[str, Any] = {}
    for name in sorted(names):
        if name == "mark":
            values[name] = mark
        elif name == "uuid":  # Some services take only a random one, which has this version.
            values[name] = str(uuid.UUID(bytes=hashlib.sha256(mark.encode()).digest()[:16], version=4))
        elif name.startswith("spec."):
            values[name] = needed(spec, name.removeprefix("spec."))
    return values


def needed(spec: Json, path: str) -> Any:
    with suppress(expressions.MissingPath):
        if (value := expressions.value_at(spec, tuple(path.split(".")))) is not None:
            return value
    raise InvalidSpec(f"the spec needs {path}")


class Code:
    """The places of a spec that the service runs: by their keys, or by where a call puts them."""

    def __init__(self, settings: HttpSettings) -> None:
        self._keys = {key.lower() for key in settings.code}
        self._whole: list[list[str]] = []
        self._spliced: list[str] = []
        sent = {
            "calls": [
                [call.json_, call.query, dict(parse_qsl(call.call.partition("?")[2]))]
                for call in filter(None, (settings.start, settings.list, *settings.run_calls))
            ]
        }
        for place, text in strings_in(sent):
            for name in REFERENCE.findall(text) if self._by_key(sent, place) else ():
                if name.startswith("spec.") and REFERENCE.fullmatch(text):
                    self._whole.append(name.split(".")[1:])
                elif name.startswith("spec."):
                    self._spliced.append(name.removeprefix("spec."))

    def is_at(self, spec: Json, place: Sequence[str | int]) -> bool:
        keys = list(map(str, place))
        return self._by_key(spec, place) or any(keys[: len(path)] == path for path in self._whole)

    def check(self, spec: Json) -> None:
        for path in self._spliced:
            text = as_text(needed(spec, path))
            try:
                check_plain(text)
            except InvalidSpec as error:
                raise InvalidSpec(f"{path}: {error}") from None

    def check_template(self, spec: Json) -> None:
        """An output is checked once its value is known, which a parameter's never is."""
        for place, text in strings_in(spec):
            if "${params." in text and self.is_at(spec, place):
                raise InvalidSpec(
                    f"a parameter in {'.'.join(map(str, place))} would be read as code. Give it a field of "
                    "its own, such as a variable. If that key is not code, set the connection's `code`"
                )

    def _by_key(self, document: Json, place: Sequence[str | int]) -> bool:
        key = next((key.lower() for key in reversed(place) if isinstance(key, str)), "")
        if isinstance(place[-1], str):
            return key in self._keys
        # A list of a command's words is read by no shell, unless it starts one.
        if key in ("command", "args"):
            return key in self._keys and is_code_in_container(document, place)
        if key in self._keys and key not in ("cmd", "entrypoint"):
            return True
        return is_code_in(value_at(document, place[:-1]), place[-1])
