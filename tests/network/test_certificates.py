"""Which servers are trusted, and what they are shown."""

import datetime
import hashlib
import ipaddress
import ssl
import sys
import tempfile
from contextlib import suppress

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from jobworker.errors import ConfigError, Unavailable, Unreachable
from jobworker.http import Http
from jobworker.settings.tls import Tls
from tests.network.conftest import OK, answer_all, server_tls
from tests.support.waiting import eventually


@pytest.mark.parametrize("sink", [False, True])
def test_a_private_authority_and_a_client_certificate(serve, authority, configured, sink):
    url = serve(answer_all, server_tls(authority, mutual=True))
    with pytest.raises(Unreachable, match=r"CERTIFICATE_VERIFY_FAILED.*set ca_file"):
        configured(url, sink).request("POST")
    with pytest.raises(Unreachable, match="Check client_cert"):
        configured(url, sink, ca_file="ca.pem").request("POST")
    for keys in ({"client_cert": "cert.pem", "client_key": "key.pem"}, {"client_cert": "both.pem"}):
        assert configured(url, sink, ca_file="ca.pem", **keys).request("POST").ok


@pytest.mark.parametrize(
    ("name", "year", "remedy"),
    [("other.example", 2999, "by a name that its certificate has"), ("127.0.0.1", 2020, "renewed")],
)
def test_a_certificate_that_no_authority_would_mend_gets_its_own_remedy(
    serve, authority, configured, name, year, remedy
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    end = datetime.datetime(year, 1, 1, tzinfo=datetime.UTC)
    authority.issue_cert(name, not_after=end).configure_cert(context)
    with pytest.raises(Unreachable, match=remedy):
        configured(serve(answer_all, context), ca_file="ca.pem").request("GET")


def test_ssl_cert_file_is_trusted_unless_the_table_has_its_own_and_files_rotate(
    serve, authority, configured, tmp_path, monkeypatch
):
    url = serve(answer_all, server_tls(authority))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert configured(url).request("GET").ok
    trustme.CA().cert_pem.write_to_path(tmp_path / "own.pem")
    http = configured(url, ca_file="own.pem")
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        http.request("GET")
    authority.cert_pem.write_to_path(tmp_path / "own.pem", append=True)
    assert http.request("GET").ok
    with pytest.raises(Unreachable, match="mismatch"):
        configured(serve(answer_all, server_tls(authority, "other.example"))).request("GET")


def test_certificates_with_a_bom_and_crlf(serve, authority, configured, tmp_path):
    for file in tmp_path.glob("*.pem"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    url = serve(answer_all, server_tls(authority, mutual=True))
    assert configured(url, ca_file="ca.pem", client_cert="cert.pem", client_key="key.pem").request("GET").ok


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ca_file": "gone.pem"}, r"cannot read ca_file, .*gone.pem: No such file"),
        ({"ca_file": "jobworker.toml"}, "ca_file, .*certificates in PEM"),
        ({"client_cert": "cert.pem"}, "certificate and its own key"),
        ({"client_cert": "ca.pem", "client_key": "key.pem"}, "certificate and its own key"),
        ({"client_cert": "cert.pem", "client_key": "locked.pem"}, "client_key has a passphrase"),
    ],
)
def test_an_unusable_file_is_named_at_the_call(serve, authority, configured, tmp_path, keys, message):
    key = serialization.load_pem_private_key((tmp_path / "key.pem").read_bytes(), None)
    locked = serialization.BestAvailableEncryption(b"passphrase")
    (tmp_path / "locked.pem").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    )
    http = configured(serve(answer_all, server_tls(authority)), **{"ca_file": "ca.pem", **keys})
    with pytest.raises(Unreachable, match=message):
        http.request("GET")


def test_a_key_needs_its_certificate(configured):
    with pytest.raises(ConfigError, match="client_key also needs client_cert"):
        configured("https://127.0.0.1:9", client_key="key.pem")


def issue(name, issuer=None, *, is_authority=False, days=1):
    """A certificate and its key, as plain as older EKS clusters': it has no key identifiers or key usage."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    issuers_name, issuers_key = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    span = now - datetime.timedelta(days=2), now + datetime.timedelta(days=days)
    builder = x509.CertificateBuilder(
        issuers_name, subject, key.public_key(), x509.random_serial_number(), *span
    )
    builder = builder.add_extension(x509.BasicConstraints(is_authority, None), critical=False)
    if not is_authority:
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        builder = builder.add_extension(names, critical=False)
    return builder.sign(issuers_key, hashes.SHA256()), key


def family():
    """Certificates by their roles."""
    root = issue("root", is_authority=True)
    middle = issue("middle", root, is_authority=True)
    server = issue("server", middle)
    return {
        "root": root,
        "middle": middle,
        "server": server,
        "sibling": issue("sibling", root),
        "expired": issue("expired", middle, days=-1),
        "forged": issue("forged", server),
        "self-signed": issue("alone"),
        "namesake": issue("middle", is_authority=True),
    }


def write_chain(path, chain, *, with_key=False):
    pem = serialization.Encoding.PEM
    key = chain[0][1].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(b"".join(certificate.public_bytes(pem) for certificate, _ in chain) + key * with_key)
    return path


# Each verdict is that of kubectl 1.34 and curl 7.88.
VERDICTS = [
    ("root", ["sibling"], True),
    ("root", ["server", "middle"], True),
    ("middle", ["server"], True),
    ("middle", ["server", "middle", "root"], True),
    ("server", ["server"], True),
    ("self-signed", ["self-signed"], True),
    ("middle", ["sibling", "root"], False),
    ("middle", ["expired"], False),
    ("middle", ["forged", "server"], False),
    ("server", ["forged", "server"], False),
    ("namesake", ["server", "middle"], False),
    ("root", ["self-signed"], False),
]


@pytest.mark.parametrize(("trusted", "shown", "accepted"), VERDICTS, ids=str)
def test_every_python_trusts_the_servers_that_kubectl_and_curl_do(
    serve, configured, tmp_path, trusted, shown, accepted
):
    by_role, context = family(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(
        write_chain(tmp_path / "own.pem", [by_role[role] for role in shown], with_key=True)
    )
    pem = write_chain(tmp_path / "ca.pem", [by_role[trusted]]).read_bytes()
    url = serve(answer_all, context)
    for http in (configured(url, ca_file="ca.pem"), Http(url, timeout=10, tls=Tls(ca_pem=pem))):
        if accepted:
            assert http.request("GET").ok
        else:
            with pytest.raises(Unreachable, match="renewed" if shown == ["expired"] else "set ca_file"):
                http.request("GET")


def test_the_systems_authorities_are_trusted_unless_the_table_has_its_own(
    serve, authority, configured, tmp_path, monkeypatch
):
    by_role, context = family(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(write_chain(tmp_path / "own.pem", [by_role["sibling"]], with_key=True))
    url = serve(answer_all, context)
    # OpenSSL finds a file in such a folder by this hash of the subject.
    digest = hashlib.sha1(by_role["root"][0].subject.public_bytes()[2:], usedforsecurity=False).digest()
    write_chain(tmp_path / f"{digest[3::-1].hex()}.0", [by_role["root"]])
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert configured(url).request("GET").ok
    with pytest.raises(Unreachable, match="set ca_file"):
        configured(url, ca_file="ca.pem").request("GET")


def test_a_server_may_ask_for_the_clients_certificate_after_the_handshake(serve, authority, configured):
    def ask_late(sock):
        sock.recv(65536)
        with suppress(ssl.SSLError):  # The client may not have offered this, or have no certificate.
            sock.verify_client_post_handshake()
            sock.do_handshake()
            sock.settimeout(0.01)
            eventually(lambda: shows_a_certificate(sock))
            return sock.sendall(OK)
        return sock.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    def shows_a_certificate(sock):
        with suppress(TimeoutError):
            sock.recv(1)
        with suppress(ValueError):  # Only a part of it has come.
            return sock.getpeercert()

    context = server_tls(authority, mutual=True)
    context.minimum_version, context.post_handshake_auth = ssl.TLSVersion.TLSv1_3, True
    url = serve(ask_late, context)
    assert configured(url, ca_file="ca.pem", client_cert="both.pem").request("POST").status == 200
    with pytest.raises(Unavailable, match="Check client_cert"):
        configured(url, ca_file="ca.pem").request("POST")


def test_an_authoritys_path_may_have_any_letters(serve, authority, configured, tmp_path):
    (tmp_path / "ca.pem").rename(tmp_path / "autorité.pem")
    assert configured(serve(answer_all, server_tls(authority)), ca_file="autorité.pem").request("GET").ok


def test_a_call_that_left_is_of_unknown_outcome_though_the_next_handshake_would_fail(
    serve, authority, configured
):
    context = server_tls(authority)
    context.maximum_version = ssl.TLSVersion.TLSv1_2

    def restart_with_other_authorities(sock):
        sock.recv(65536)
        sock.sendall(OK)
        sock.recv(65536)
        context.verify_mode = ssl.CERT_REQUIRED
        sock.shutdown(2)

    http = configured(
        serve(restart_with_other_authorities, context), ca_file="ca.pem", client_cert="both.pem"
    )
    http.request("GET")
    with pytest.raises(Unavailable) as raised:
        http.request("POST")
    assert type(raised.value) is Unavailable


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each user has a temporary folder")
def test_the_usual_authorities_need_no_temporary_folder(serve, authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "01234567.0")
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    url = serve(answer_all, server_tls(authority))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert Http(url, timeout=10).request("GET").ok


def test_https_to_a_plain_port_points_to_the_scheme(serve):
    def answer_plainly(sock):
        sock.recv(65536)
        sock.sendall(OK)

    with pytest.raises(Unreachable, match="check the URL's scheme"):
        Http(serve(answer_plainly).replace("http:", "https:"), timeout=10).request("GET")
