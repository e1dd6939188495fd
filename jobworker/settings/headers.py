"""A table's own HTTP headers, whose values may be secrets."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from jobworker.errors import CredentialError
from jobworker.redaction import conceal
from jobworker.settings import Secret, TextOrSecret

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ABOUT_THE_LENGTH = ("content-length", "transfer-encoding")
# Other headers' text is not masked, since a value such as "production" may be in any run's outputs.
_NAMES_A_CREDENTIAL = re.compile(r"(?i)auth|token|key|secret|password|cookie")


def _usable(headers: dict[str, str | Secret]) -> dict[str, str | Secret]:
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise ValueError("a header's name is letters, digits and hyphens, with no colon or space")
        if name.lower() in _ABOUT_THE_LENGTH:
            raise ValueError(f"jobworker sets {name} itself. Remove it")
        if isinstance(value, str):
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value for {name} must be one line of ASCII")
            if _NAMES_A_CREDENTIAL.search(name) and "${" not in value:
                _conceal_credential(value, lasting=True)
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("two names differ only in case. Remove one")
    return headers


Headers = Annotated[dict[str, TextOrSecret], Field(max_length=32), AfterValidator(_usable)]


def header_value(key: str, value: str | Secret) -> str:
    """`key` is where the table has it, for an error."""
    try:
        return _conceal_credential(value.reveal()) if isinstance(value, Secret) else value.strip()
    except CredentialError as error:
        raise CredentialError(f"{key}: {error}") from None


def _conceal_credential(value: str, *, lasting: bool = False) -> str:
    """A receiver may echo the token of "Bearer TOKEN" by itself."""
    conceal(value.strip().rpartition(" ")[2], lasting=lasting)
    return conceal(value, lasting=lasting)
