"""Which proxy a call goes through."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from urllib.parse import unquote
from urllib.request import getproxies, getproxies_environment, proxy_bypass

from urllib3.util import Url, parse_url

from jobworker.http.loopback import is_loopback

PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}

_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):(\d{1,5})")


class UnusableProxy(Exception):
    """The message names the setting, and never its value, which may hold a password."""


@dataclass(frozen=True, slots=True, repr=False)
class Proxy:
    url: Url
    login: tuple[bytes, bytes] | None
    setting: str

    def __str__(self) -> str:
        return f"the proxy {self.url.netloc} ({self.setting})"

    @property
    def is_socks(self) -> bool:
        return self.url.scheme in ("socks5", "socks5h")


def read_proxy(address: str, setting: str) -> Proxy:
    with suppress(ValueError):
        url = parse_url(address.strip() if "://" in address else f"http://{address.strip()}")
        # A password with a bare / or # in it would be taken for the host, and shown.
        if url.host and url.scheme in PORTS and "@" not in f"{url.request_uri}{url.fragment}":
            return Proxy(url, _login(url.auth) if url.auth else None, setting)
    raise UnusableProxy(
        f"{setting} is not a proxy's address. Write http://HOST:PORT, or the same with https or socks5"
    )


def _login(auth: str) -> tuple[bytes, bytes]:
    if "%00" in auth:
        raise ValueError("libcurl takes no NUL")
    user, _, password = auth.partition(":")
    return unquote(user).encode("latin-1"), unquote(password).encode("latin-1")


def proxy_from_environment(url: Url) -> Proxy | None:
    host = (url.host or "").strip("[]").rstrip(".")
    proxies = getproxies()
    address = proxies.get(url.scheme or "") or proxies.get("all")
    if not address or is_loopback(host):
        return None
    # Some tools prefer one spelling and some the other, so an entry of either counts.
    entries = f"{os.environ.get('NO_PROXY', '')},{os.environ.get('no_proxy', '')}"
    if any(_covers(entry, host, port_of(url)) for entry in re.findall(r"[^,\s]+", entries.lower())):
        return None
    if not getproxies_environment():  # macOS has settings of its own.
        return None if proxy_bypass(host) else read_proxy(address, "the system's setting")
    names = (f"{url.scheme}_proxy", "all_proxy")
    setting = next(name for name, value in os.environ.items() if name.lower() in names and value == address)
    return read_proxy(address, setting)


def port_of(url: Url) -> int:
    return url.port or PORTS[url.scheme or ""]


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY covers the host, for kubectl or for curl."""
    if entry == "*":
        return True
    if with_port := _WITH_PORT.fullmatch(entry):
        if int(with_port[2]) != port:
            return False
        entry = with_port[1]
    try:
        address = ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*.").strip(".")
        return host.endswith(f".{domain}") or (host == domain and not entry.startswith("*."))
    with suppress(ValueError):
        return address in ip_network(entry.strip("[]"), strict=False)
    return False
