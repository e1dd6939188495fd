"""A connection of the kind `shell`, and the keys that `slurm` shares with it."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, field_validator

from jobworker.backends.shell.spec import Text, VariableName
from jobworker.redaction import names_a_credential
from jobworker.settings import MOST_ACTIVE, ConnectionSettings, Duration, Secret, TextOrSecret, folder_of


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _program_may_be_under_home(via: list[str]) -> list[str]:
    return [os.path.expanduser(via[0]), *via[1:]] if via else via  # noqa: PTH111  Path drops "./"


class CommandSettings(ConnectionSettings):
    # There is no HTTP, so these are not keys of the table.
    url: ClassVar[str] = ""  # type: ignore[misc]
    ca_file: ClassVar[None] = None  # type: ignore[misc]
    client_cert: ClassVar[None] = None  # type: ignore[misc]
    client_key: ClassVar[None] = None  # type: ignore[misc]

    via: Annotated[list[Text], AfterValidator(_program_may_be_under_home)] = Field(default_factory=list)
    """A program that reaches another machine or user, such as ["ssh", "etl@box1"]. It is given `sh`."""
    directory: Text = Field(default=".jobworker/runs", min_length=1)
    """Where each run keeps its log and outputs: beside the config, or with `via` in the far home."""
    env: dict[VariableName, TextOrSecret] = Field(default_factory=dict)
    """Variables for every run. A value may be a secret."""
    python: Text | None = None
    """What runs a `python` spec: by default the worker's own Python, or with `via` python3."""

    _folder: Path = PrivateAttr()

    @field_validator("env")
    @classmethod
    def _credentials_are_secrets(
        cls, env: dict[str, str | Secret], info: ValidationInfo
    ) -> dict[str, str | Secret]:
        return env | {
            name: Secret.model_validate(value, context=info.context)
            for name, value in env.items()
            if isinstance(value, str) and value.strip() and names_a_credential(name)
        }

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        self._folder = folder_of(context).absolute()

    @property
    def folder(self) -> Path:
        """The config's."""
        return self._folder

    @property
    def interpreter(self) -> str:
        return self.python or ("python3" if self.via else sys.executable)

    @property
    def endpoint(self) -> str:
        """A run is tied to its directory's identity instead, so `via` may change and is never stored."""
        return self.kind


class ShellSettings(CommandSettings):
    grace: Duration = 10.0
    """How long a run has between SIGTERM and SIGKILL."""
    max_active: int = Field(default_factory=_cores, ge=1, le=MOST_ACTIVE)
    """The most runs at once. By default, as many as the worker's machine has cores."""
    rate_limit: float = Field(default=500, gt=0)
    """The most calls a second, counted over all workers."""
