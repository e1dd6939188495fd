"""Which authorities an HTTPS call trusts, and which certificate it shows."""

import os
import re
import ssl
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, NoReturn, Self

from jobworker.settings import ConnectionSettings, SinkSettings

_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_CERTIFICATE = re.compile(rb"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----")
# How OpenSSL names the certificates in a folder.
_BY_HASH = "[0-9a-f]" * 8 + ".[0-9]*"


class UnusableFile(Exception):
    """A certificate or a key cannot be loaded. The message names the setting."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Certificates:
    """A `Tls` as its files were at one time. It has one of the three kinds of authorities."""

    ca_file: str | None
    ca_folder: str | None
    ca_pem: bytes | None
    client_cert: bytes | None
    client_key: bytes | None


@dataclass(frozen=True, slots=True)
class Tls:
    ca_file: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    ca_pem: bytes | None = None
    """In place of `ca_file`, for a login that holds its certificates itself."""
    client_pem: bytes | None = field(default=None, repr=False)
    """A certificate and its key, in place of those two files."""
    server_name: str | None = None
    """The name to ask the server for and to find in its certificate, in place of the address' own."""

    @classmethod
    def of(cls, settings: ConnectionSettings | SinkSettings) -> Self:
        return cls(settings.ca_file, settings.client_cert, settings.client_key)

    def certificates(self) -> Certificates:
        """From the files as they are now, so that they can rotate. Until they do, it is the same object."""
        setting, bundle = self._bundle()
        files = {setting: bundle, "client_cert": self.client_cert, "client_key": self.client_key}
        return _load(
            self, setting, bundle, tuple(_version(name, path) for name, path in files.items() if path)
        )

    def _bundle(self) -> tuple[str, str]:
        if self.ca_pem:
            return "the login's authority", ""
        if self.ca_file:
            return "ca_file", os.fspath(self.ca_file)
        for name in _BUNDLE_VARIABLES:
            if path := os.environ.get(name):
                return name, path
        key = os.environ.get("SSL_CERT_DIR"), os.getpid()
        if not os.access(_usual_bundle(*key)[0], os.R_OK):  # Old temporary files get deleted.
            _usual_bundle.cache_clear()
        return "the default CA bundle", _usual_bundle(*key)[0]


def _version(setting: str, path: str | Path) -> tuple[int, int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116  (a Path costs more than the call)
    except OSError as error:
        raise UnusableFile(f"cannot read {setting}, {path}: {error.strerror}") from None
    return status.st_ino, status.st_size, status.st_mtime_ns


@cache
def _usual_bundle(folders: str | None, pid: int) -> tuple[str, IO[bytes]]:
    """certifi's authorities and the system's, where a company installs its own. `pid` only keys the cache.

    They are put in one file, since libcurl would parse any other source anew for each connection.
    """
    import certifi

    system = ssl.get_default_verify_paths()
    paths = [Path(certifi.where()), Path(system.openssl_cafile)]
    for folder in (folders or system.openssl_capath).split(os.pathsep):
        paths += Path(folder).glob(_BY_HASH)
    found: dict[bytes, None] = {}
    for path in paths:
        with suppress(OSError):
            found |= dict.fromkeys(each[0] for each in _CERTIFICATE.finditer(path.read_bytes()))
    try:
        name, file = _private_file()
        file.write(b"\n".join(found) + b"\n")
        file.flush()
    except OSError as error:
        raise UnusableFile(f"cannot write a temporary file: {error}. Set TMPDIR, or ca_file") from None
    return name, file


def _private_file() -> tuple[str, IO[bytes]]:
    """A path and its file. In a shared /tmp, a killed process would leave the file behind.

    And once a cleaner had deleted the file there, any user could put other authorities in its place.
    """
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        descriptor = os.memfd_create("jobworker-authorities")
        # It is never closed, since its path would then name whatever is opened next.
        return f"/proc/self/fd/{descriptor}", os.fdopen(descriptor, "wb", closefd=False)
    file = tempfile.NamedTemporaryFile(prefix="jobworker-authorities-", suffix=".pem")  # noqa: SIM115
    return file.name, file


@lru_cache(maxsize=1024)
def _load(tls: Tls, setting: str, bundle: str, versions: object) -> Certificates:
    """`ssl` tries the files first, since it tells better what is wrong. `versions` only keys the cache."""
    trial, is_folder = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), bool(bundle) and Path(bundle).is_dir()
    try:
        if tls.ca_pem:
            trial.load_verify_locations(cadata=tls.ca_pem.decode("ascii", errors="ignore"))
        elif not is_folder:
            trial.load_verify_locations(bundle)
    except (OSError, ValueError) as error:
        if tls.ca_pem:
            raise UnusableFile(f"the login's certificate authority must be in PEM: {error}") from None
        raise UnusableFile(f"{setting}, {bundle}, must be readable certificates in PEM: {error}") from None
    cert = key = tls.client_pem
    if key and b"ENCRYPTED" in key:  # OpenSSL would ask the terminal.
        _refuse_to_prompt()
    if tls.client_cert and not cert:
        try:
            trial.load_cert_chain(tls.client_cert, tls.client_key, password=_refuse_to_prompt)
            cert, key = tls.client_cert.read_bytes(), (tls.client_key or tls.client_cert).read_bytes()
        except OSError as error:
            raise UnusableFile(
                f"client_cert and client_key must be a readable certificate and its own key, in PEM: {error}"
            ) from None
    ca_file, ca_folder = (None, bundle) if is_folder else (bundle or None, None)
    return Certificates(ca_file, ca_folder, tls.ca_pem, cert, key)


def _refuse_to_prompt() -> NoReturn:
    raise UnusableFile("client_key has a passphrase. Save a copy without one, with `openssl pkey`")
