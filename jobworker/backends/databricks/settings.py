"""The table of a Databricks connection."""

from collections.abc import Mapping
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from jobworker.environment import Environment
from jobworker.settings import ConnectionSettings, HttpUrl, Secret, environment_of, filled_in

_HOST = "DATABRICKS_HOST"
_VARIABLES = {
    "token": "DATABRICKS_TOKEN",
    "client_id": "DATABRICKS_CLIENT_ID",
    "client_secret": "DATABRICKS_CLIENT_SECRET",
}


class DatabricksSettings(ConnectionSettings):
    model_config = filled_in("url")

    url: HttpUrl = Field(examples=["https://change-me.example"])
    """The workspace's address. If left out, from DATABRICKS_HOST."""
    token: Secret | None = Field(default=None, examples=[{"env": "DATABRICKS_TOKEN"}])
    """A personal access token. Remove it to use client_id and client_secret."""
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

    @model_validator(mode="before")
    @classmethod
    def _from_the_usual_variables(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, Mapping) or not values.keys() <= cls.model_fields.keys():
            return values  # a mistyped key gets its own, better message
        environment = environment_of(info.context)
        if "url" not in values and not environment.is_set(_HOST):
            raise ValueError(f"needs url, or the variable {_HOST}")
        url = _with_scheme(values["url"] if "url" in values else environment[_HOST])
        credential = {} if values.keys() & _VARIABLES else _usual_credential(url, environment)
        return {**values, "url": url, **credential}

    @field_validator("url")
    @classmethod
    def _workspace_only(cls, url: str) -> str:
        """People paste whatever page of the workspace their browser shows."""
        return _workspace(url)

    @field_validator("api_version", mode="before", json_schema_input_type=Literal["2.1", "2.2"] | float)
    @classmethod
    def _quoted_or_not(cls, version: Any) -> Any:
        return str(version) if isinstance(version, float) else version

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        given = [key for key in ("token", "client_id", "client_secret") if getattr(self, key)]
        if given not in (["token"], ["client_id", "client_secret"]):
            raise ValueError("needs either token, or both client_id and client_secret")
        return self


def _with_scheme(url: Any) -> Any:
    if isinstance(url, str) and not url.strip().lower().startswith("http:") and "://" not in url:
        return f"https://{url.strip()}"
    return url


def _workspace(url: str) -> str:
    parts = urlsplit(url.strip())
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default_port)}"


def _usual_credential(url: Any, environment: Environment) -> dict[str, Any]:
    """With none of the variables set it is the token, so that a producer loads the config too."""
    if environment.is_set(_HOST) and _workspace(_with_scheme(environment[_HOST])) != _workspace(str(url)):
        raise ValueError(
            f"needs either token, or both client_id and client_secret. The usual variables are not sent "
            f"to it, since {_HOST} names another workspace"
        )
    found = {key for key, variable in _VARIABLES.items() if environment.is_set(variable)}
    if found == _VARIABLES.keys():
        raise ValueError(
            "both DATABRICKS_TOKEN and DATABRICKS_CLIENT_SECRET are set. Unset one, or name the one to use "
            "under token, or client_id and client_secret"
        )
    keys = ("client_id", "client_secret") if found and "token" not in found else ("token",)
    return {key: {"env": _VARIABLES[key]} for key in keys}
