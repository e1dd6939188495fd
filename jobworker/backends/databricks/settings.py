"""The table of a Databricks connection."""

from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from jobworker.settings import ConnectionSettings, Secret


class DatabricksSettings(ConnectionSettings):
    token: Secret | None = None
    """A personal access token."""
    client_id: Secret | None = None
    """A service principal's OAuth client id."""
    client_secret: Secret | None = None
    """That service principal's OAuth secret."""
    tokens: dict[str, Secret] = Field(default_factory=dict)
    """Other access tokens, which a job may choose by name."""
    api_version: Literal["2.1", "2.2"] = "2.2"
    """The version of the Jobs API."""
    entry_file: str | None = None
    """The Python file of a Spark Python job that names none."""

    @field_validator("url", mode="before")
    @classmethod
    def _with_scheme(cls, url: Any) -> Any:
        if isinstance(url, str) and not url.strip().lower().startswith("http:") and "://" not in url:
            return f"https://{url.strip()}"
        return url

    @field_validator("url")
    @classmethod
    def _workspace_only(cls, url: str) -> str:
        """People paste whatever page of the workspace their browser shows."""
        parts = urlsplit(url)
        default_port = ":443" if parts.scheme == "https" else ":80"
        return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default_port)}"

    @field_validator("api_version", mode="before")
    @classmethod
    def _quoted_or_not(cls, version: Any) -> Any:
        return str(version) if isinstance(version, float) else version

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        given = [key for key in ("token", "client_id", "client_secret") if getattr(self, key)]
        if given not in (["token"], ["client_id", "client_secret"]):
            raise ValueError("needs either token, or both client_id and client_secret")
        return self
