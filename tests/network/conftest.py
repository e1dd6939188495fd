import os
import socketserver
import ssl
import threading
from contextlib import ExitStack, suppress

import pytest
import trustme

from jobworker.config import load_config, plugins

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128


def answer_all(sock):
    while sock.recv(65536):
        sock.sendall(OK)


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    client = authority.issue_cert("worker.example")
    client.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    client.private_key_pem.write_to_path(tmp_path / "key.pem")
    client.private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    return authority


def server_tls(authority, host="127.0.0.1", *, mutual=False):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(host).configure_cert(context)
    if mutual:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


@pytest.fixture
def configured(tmp_path):
    """The `Http` of a connection or a sink whose table has these keys."""

    def make(url, sink=False, **keys):
        head = '[sinks.it]\nkind = "webhook"' if sink else '[connections.it]\nkind = "beast"'
        lines = [f'{key} = "{value}"' for key, value in {"url": url, **keys}.items()]
        (tmp_path / "jobworker.toml").write_text("\n".join([head, *lines]))
        config = load_config(tmp_path / "jobworker.toml")
        if sink:
            return plugins.load("sinks", "webhook")(config.sinks["it"], "default").http
        return plugins.load("backends", "beast")(config.connection("it"), lambda: None).http

    return make


@pytest.fixture(autouse=True)
def no_outside_network_settings(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")):
            monkeypatch.delenv(name)


@pytest.fixture
def serve():
    """Starts a server that gives each connection's socket to a function, and returns its address."""
    with ExitStack() as stack:

        def start(handle, tls=None):
            class Handler(socketserver.BaseRequestHandler):
                def handle(self):
                    with suppress(OSError):
                        if not tls:
                            return handle(self.request)
                        with tls.wrap_socket(self.request.dup(), server_side=True) as secured:
                            handle(secured)
                    # Closing with unread bytes would reset the connection, and could overtake a TLS alert.
                    with suppress(OSError):
                        while self.request.recv(65536):
                            pass
                    return None

            server = Server(("127.0.0.1", 0), Handler)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
            return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"

        yield start
