"""The pytest plugin. It imports nothing and changes nothing until a test asks for the kit."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from jobworker.config import ConfigSource
    from jobworker.testing.kit import Kit


@pytest.fixture
def jobworker_config() -> "ConfigSource":
    """The config of `jobworker_kit`. Override it to give a path or a mapping."""
    return None


@pytest.fixture
def jobworker_kit(jobworker_config: "ConfigSource") -> Iterator["Kit"]:
    """Runs every jobworker client's jobs in this process, with scripted outcomes and no waiting."""
    from jobworker.testing.kit import Kit

    with Kit(jobworker_config) as kit:
        yield kit
