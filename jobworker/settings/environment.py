"""Variables from `.env` files. `os.environ` belongs to the host application, and is never changed."""

import io
import logging
import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from jobworker.errors import ConfigError
from jobworker.settings.text_files import read_text

log = logging.getLogger(__name__)


class Environment(Mapping[str, str]):
    """The process's variables, and behind them those of `.env` in each of `folders`, all as they are now."""

    def __init__(self, *folders: Path) -> None:
        self._files = [
            _File(path) for path in dict.fromkeys(_anchored(folder / ".env") for folder in folders)
        ]

    def __getitem__(self, name: str) -> str:
        return os.environ[name] if name in os.environ else self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def is_set(self, name: str) -> bool:
        return bool(self.get(name, "").strip())

    def _all(self) -> Mapping[str, str]:
        return ChainMap(os.environ, *(file.variables() for file in self._files))


class _File:
    """Read at each use, so that a secret in it can rotate. Only the first reading may fail."""

    def __init__(self, path: Path) -> None:
        self._path = path
        text = _read(path)
        self._parsed = text, _parse(path, text)
        self._problem = ""

    def variables(self) -> dict[str, str]:
        """A file that is missing, empty or broken may be half-saved, so its last good values stay."""
        try:
            # A password manager may serve the file as a named pipe, where each reading could wait.
            text = _read(self._path) if os.path.isfile(self._path) else ""  # noqa: PTH113  Path's own may raise
            if text and text != self._parsed[0]:
                self._parsed = text, _parse(self._path, text)
            self._problem = ""
        except ConfigError as error:
            if self._problem != str(error):
                self._problem = str(error)
                log.warning("%s Its earlier values stay in use.", error)
        return self._parsed[1]


def _anchored(path: Path) -> Path:
    """The process may change its working directory later."""
    with suppress(FileNotFoundError):  # the working directory was deleted
        return path.absolute()
    return path


def _read(path: Path) -> str:
    try:
        return read_text(path, "variables")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):  # some call their virtualenv .env
        return ""
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check its permissions.") from None


def _parse(path: Path, text: str) -> dict[str, str]:
    if not text:  # Most folders have no such file, and every command would wait for these imports.
        return {}
    from dotenv.main import resolve_variables
    from dotenv.parser import parse_stream

    pairs = []
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.value or "").startswith(("\u201c", "\u2018")):
            # The line is not quoted, since it may hold a secret.
            written = binding.original.string
            line = binding.original.line + written.removesuffix(written.lstrip()).count("\n")
            raise ConfigError(f"{path}, line {line}: write NAME=value, with any quotes straight and closed.")
        if binding.key:
            pairs.append((binding.key, binding.value))
    values = resolve_variables(pairs, override=False)
    return {name: value for name, value in values.items() if value is not None}
