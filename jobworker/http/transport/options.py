"""How libcurl is set up for all the calls to one address."""

import os
from typing import Any

import pycurl
from urllib3.util import Url

from jobworker.http.transport.proxies import Proxy, port_of
from jobworker.http.transport.transfer import Options
from jobworker.settings.tls import Certificates

# A NAT forgets an idle connection without telling either end. And many servers close one after 5 s, so a
# create call that is sent just then would have an unknown outcome.
_LONGEST_IDLE = 4
# Under HTTP/2, a call that times out leaves its connection open, and a stuck one could be used for ever.
_LONGEST_USE = 120


def options_for(
    url: Url,
    addresses: str,
    http2: bool,
    certificates: Certificates | None,
    server_name: str | None,
    proxy: Proxy | None,
    for_proxy: Certificates | None,
) -> Options:
    """`addresses` are those of the proxy, or else of the host."""
    first_hop = proxy.url if proxy else url
    options: dict[int, Any] = {
        pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
        pycurl.NOSIGNAL: True,
        pycurl.PATH_AS_IS: True,
        pycurl.HTTP_CONTENT_DECODING: False,
        # Before a body of over 1 MiB, libcurl asks. A refusal could be lost if the server hung up on it.
        pycurl.EXPECT_100_TIMEOUT_MS: 500,
        pycurl.MAXAGE_CONN: _LONGEST_IDLE,
        pycurl.MAXLIFETIME_CONN: _LONGEST_USE,
        pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_2TLS if http2 else pycurl.CURL_HTTP_VERSION_1_1,
        pycurl.RESOLVE: [f"{first_hop.host}:{port_of(first_hop)}:{addresses}"] if addresses else [],
        # Empty values keep libcurl from reading the variables by its own rules.
        pycurl.PROXY: "",
        pycurl.NOPROXY: "",
    }
    if certificates:
        options |= _tls_options(certificates, "")
        options[pycurl.PIPEWAIT] = http2  # If the first connection speaks HTTP/2, no second is needed.
        # A resumed session would go on showing a certificate that the server has since stopped trusting.
        options[pycurl.SSL_SESSIONID_CACHE] = not certificates.client_cert
        if server_name:
            options[pycurl.CONNECT_TO] = [f"::{url.host}:{port_of(url)}"]
    if proxy:
        # As for kubectl, a SOCKS proxy looks the name up. Often it alone can.
        scheme = "socks5h" if proxy.is_socks else proxy.url.scheme
        options[pycurl.PROXY] = f"{scheme}://{proxy.url.host}:{port_of(proxy.url)}"
        if proxy.login:
            options[pycurl.PROXYUSERNAME], options[pycurl.PROXYPASSWORD] = proxy.login
    if for_proxy:
        options |= _tls_options(for_proxy, "PROXY_")
    return options


def _tls_options(certificates: Certificates, prefix: str) -> dict[int, Any]:
    """`None` clears the places where the wheel's libcurl would look for authorities by itself."""
    paths = {"CAINFO": certificates.ca_file, "CAPATH": certificates.ca_folder}
    values: dict[str, Any] = {name: path and os.fsencode(path) for name, path in paths.items()}
    if certificates.ca_pem:
        values["CAINFO_BLOB"] = certificates.ca_pem
    if certificates.client_cert:
        values |= {"SSLCERT_BLOB": certificates.client_cert, "SSLKEY_BLOB": certificates.client_key}
    return {getattr(pycurl, prefix + name): value for name, value in values.items()}
