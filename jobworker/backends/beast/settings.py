"""The table of a Beast connection."""

from typing import Self

from pydantic import Field, model_validator

from jobworker.settings import ConnectionSettings, HttpUrl, PositiveDuration, Secret


class BeastSettings(ConnectionSettings):
    url: HttpUrl
    """Where the service answers."""
    # Beast publishes no limits, and each look at a run is a call of its own.
    poll_interval: PositiveDuration = 60.0
    """The longest gap between two looks at a job."""
    rate_limit: float = Field(default=10, gt=0)
    """Calls a second, over the whole fleet."""
    max_active: int = Field(default=200, ge=1, le=10**9)
    """Runs at once, over the whole fleet. Other jobs stay queued."""

    boxer_url: HttpUrl | None = None
    """Where Boxer answers. Without it, calls are anonymous."""
    boxer_provider: str | None = Field(default=None, pattern=r"[^.]")
    """Boxer's name for the issuer of `token`: "azuread", or a Kubernetes cluster's name."""
    token: Secret | None = None
    """The outside token, which Boxer exchanges for its own."""

    @model_validator(mode="after")
    def _all_of_boxer_or_none(self) -> Self:
        keys = ("boxer_url", "boxer_provider", "token")
        missing = [key for key in keys if getattr(self, key) is None]
        if 0 < len(missing) < len(keys):
            raise ValueError(
                f"Boxer also needs {' and '.join(missing)}. "
                "For anonymous calls, leave out boxer_url, boxer_provider and token"
            )
        return self
