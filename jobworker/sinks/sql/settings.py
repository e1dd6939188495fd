"""The keys of a `sql` sink."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import Field, PrivateAttr, field_validator

from jobworker.errors import CredentialError
from jobworker.redaction import conceal
from jobworker.settings import Secret, SinkSettings, TextOrSecret, folder_of
from jobworker.settings.selection import Selection

_PASSWORD = re.compile(r"://[^:/]*:([^@]*)@|(?i:password|pwd)=([^&]*)")


class SqlSettings(SinkSettings):
    needs_extra = "sql", "sqlalchemy"
    keys_left_out = ("states", "late", "workflows", "ca_file", "client_cert", "client_key")

    url: TextOrSecret = Field(examples=["sqlite:///jobs.db"], repr=False)
    """SQLAlchemy's URL, such as postgresql://user:password@host/database. It may be a secret."""

    _folder: Path = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        self._folder = folder_of(context).absolute()

    @field_validator("url")
    @classmethod
    def _masked(cls, url: str | Secret) -> str | Secret:
        """A run may print the password to a process that has made no call with it."""
        if isinstance(url, str):
            return checked_url(url.strip(), lasting=True)
        if not url.command:
            with suppress(CredentialError, ValueError):  # the first call reports these
                checked_url(url.reveal(), lasting=True)
        return url

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def selection(self) -> Selection:
        return super().selection._replace(archives=True)


def checked_url(url: str, *, lasting: bool = False) -> str:
    """Its password is masked from now on. No error quotes it."""
    for password in filter(None, (text for found in _PASSWORD.findall(url) for text in found)):
        conceal(password, lasting=lasting)
        conceal(unquote(password), lasting=lasting)
    if not re.match(r"[\w+]+://", url):
        raise ValueError("must be such as postgresql://user:password@host/database or sqlite:///jobs.db")
    if url.startswith("sqlite"):
        if not re.match(r"[\w+]+:///(?!:memory:)[^?]", url):
            raise ValueError("must name a file after three slashes, as in sqlite:///jobs.db")
    elif url.count("@") > 1:  # Else the rest of the password would be looked up as a host.
        raise ValueError("must have %40 for each @ in its user or password")
    return re.sub("^postgres:", "postgresql:", url)
