"""Variables from `.env` files. `os.environ` belongs to the host application, and is never changed."""

import io
import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path

from dotenv.main import resolve_variables
from dotenv.parser import parse_stream

from jobworker.errors import ConfigError

_MAX_FILE_BYTES = 1024 * 1024


class Environment(Mapping[str, str]):
    """The process's variables as they are now, and behind them those of `.env` in each of `folders`."""

    def __init__(self, *folders: Path) -> None:
        self._files = [_read(folder / ".env") for folder in dict.fromkeys(folders)]

    def __getitem__(self, name: str) -> str:
        return ChainMap(os.environ, *self._files)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(ChainMap(os.environ, *self._files))

    def __len__(self) -> int:
        return len(ChainMap(os.environ, *self._files))

    def is_set(self, name: str) -> bool:
        return bool(self.get(name, "").strip())


def _read(path: Path) -> dict[str, str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):  # some call their virtualenv .env
        return {}
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check its permissions.") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8. Save it with that encoding.") from None
    if len(text) > _MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over 1 MiB, too large for variables.")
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
