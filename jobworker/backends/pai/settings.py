"""The table of a PAI connection."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from jobworker.redaction import conceal
from jobworker.settings import ConnectionSettings, Secret

_REGION = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")
_KEY_ID_VARIABLE = "ALIBABA_CLOUD_ACCESS_KEY_ID"
_TOKEN_VARIABLE = "ALIBABA_CLOUD_SECURITY_TOKEN"


def _by_default_from(variable: str) -> Any:
    """Validated like a written value, so that it finds the config's `.env`."""
    return Field(default={"env": variable}, validate_default=True)


class PaiSettings(ConnectionSettings):
    host_prefix: ClassVar[str]
    """The first part of the service's host name."""

    region: str | None = Field(default=None, examples=["cn-hangzhou"])
    """Such as "cn-hangzhou". It gives `url`, unless that is set."""
    workspace_id: str = Field(pattern=r"^[\w-]+$")
    """The workspace that runs belong to."""
    access_key_id: Secret = _by_default_from(_KEY_ID_VARIABLE)
    """The access key's id. By default, from ALIBABA_CLOUD_ACCESS_KEY_ID."""
    access_key_secret: Secret = _by_default_from("ALIBABA_CLOUD_ACCESS_KEY_SECRET")
    """The access key's secret. By default, from ALIBABA_CLOUD_ACCESS_KEY_SECRET."""
    security_token: Secret | None = None
    """The token of a temporary key. By default, from ALIBABA_CLOUD_SECURITY_TOKEN if that is set."""
    credentials: Secret | None = None
    """In place of those three: JSON with AccessKeyId, AccessKeySecret and SecurityToken, as STS gives it."""

    @model_validator(mode="after")
    def _the_whole_key_or_its_parts(self) -> Self:
        parts = self.model_fields_set & {"access_key_id", "access_key_secret", "security_token"}
        if self.credentials and parts:
            raise ValueError(f"credentials holds the whole key. Remove {' and '.join(sorted(parts))}")
        return self

    @model_validator(mode="before")
    @classmethod
    def _url_from_region(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or not values.keys() <= cls.model_fields.keys():
            return values  # a mistyped key gets its own, better message
        region = values.get("region")
        if region is not None and not (isinstance(region, str) and _REGION.fullmatch(region)):
            raise ValueError('region must be a region\'s id, such as "cn-hangzhou"')
        if "url" in values:
            return values
        if region is None:
            raise ValueError('needs region, such as "cn-hangzhou", or url')
        return {**values, "url": f"https://{cls.host_of(region)}"}

    @classmethod
    def host_of(cls, region: str) -> str:
        return f"{cls.host_prefix}.{region}.aliyuncs.com"

    @field_validator("workspace_id", mode="before", json_schema_input_type=str | int)
    @classmethod
    def _quoted_or_not(cls, workspace_id: Any) -> Any:
        return str(workspace_id) if type(workspace_id) is int else workspace_id

    @property
    def endpoint(self) -> str:
        # A mark is looked up within a workspace. Looking in another would find nothing, and submit again.
        return f"{super().endpoint}?WorkspaceId={self.workspace_id}"

    def reveal_token(self) -> str | None:
        """The security token as it is now, if the key has one."""
        if self.security_token:
            return self.security_token.reveal()
        # The usual variable's token belongs to the usual variable's key, and would spoil any other.
        if self.access_key_id.env == _KEY_ID_VARIABLE and self.variables.is_set(_TOKEN_VARIABLE):
            return conceal(self.variables[_TOKEN_VARIABLE].strip())
        return None
