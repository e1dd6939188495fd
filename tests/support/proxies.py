"""A proxy on loopback, and made-up hosts for it to be asked for."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pycurl

from jobworker.errors import Unreachable
from jobworker.http import transport
from jobworker.http.transport.transfer import Transfer


def resolve_to_loopback(monkeypatch, port=None):
    """Every name leads to 127.0.0.1. With `port`, so does every call without a proxy, at that port.

    libcurl connects by itself, so it is given no socket for any other address.
    """
    look_up, options_for, open_socket = socket.getaddrinfo, transport.options_for, Transfer._open_socket
    looked_up = []

    def on_loopback(host, asked, *_, **__):
        looked_up.append(host)
        return look_up("127.0.0.1", asked, type=socket.SOCK_STREAM)

    def confined(*args):
        options = dict(options_for(*args))
        if port and not options[pycurl.PROXY]:
            options[pycurl.CONNECT_TO] = [f"::127.0.0.1:{port}"]
        return options

    def open_on_loopback(transfer, purpose, address):
        ours = address.addr[0] == "127.0.0.1" and address.addr[1] not in (80, 443, 8443)
        return open_socket(transfer, purpose, address) if ours else pycurl.SOCKET_BAD

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    monkeypatch.setattr(transport, "options_for", confined)
    monkeypatch.setattr(Transfer, "_open_socket", open_on_loopback)
    return looked_up


def refuse_calls(monkeypatch, attempts):
    """For a test that patches `socket.connect`, which libcurl does not use."""

    def refuse(_, transfer, *__):
        attempts.append(transfer)
        raise Unreachable("this test makes no calls")

    monkeypatch.setattr(transport.Transport, "send", refuse)


class RecordingProxy(socketserver.ThreadingTCPServer):
    """Speaks HTTP and SOCKS 5. It joins every caller to the one `service`, whichever host was asked for."""

    daemon_threads = True

    def __init__(self, service, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.asked, self.logins = [], []
        self._port, self._tls = urlsplit(service).port, tls
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _):
        with suppress(OSError), socket.socket() as far:
            far.connect(("127.0.0.1", self._port))
            with self._tls.wrap_socket(near.dup(), server_side=True) if self._tls else near.dup() as near:
                opening = near.recv(65536)
                if opening.startswith(b"\x05"):
                    self._agree_on_socks(near, opening)
                elif opening.startswith(b"CONNECT"):
                    self.asked.append(opening.split()[1].decode())
                    near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                elif opening:
                    self.asked.append(opening.split()[1].decode())
                    far.sendall(opening)
                while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if source is near else near).sendall(data)

    def _agree_on_socks(self, near, greeting):
        with near.makefile("rb") as stream:
            if 2 in greeting[2:]:
                near.sendall(b"\x05\x02")
                stream.read(1)
                self.logins.append(tuple(stream.read(stream.read(1)[0]).decode() for _ in range(2)))
                near.sendall(b"\x01\x00")
            else:
                near.sendall(b"\x05\x00")
            is_name = stream.read(4)[3] == 3
            host = stream.read(stream.read(1)[0]).decode() if is_name else socket.inet_ntoa(stream.read(4))
            self.asked.append(f"{host}:{int.from_bytes(stream.read(2))}")
        near.sendall(b"\x05\x00\x00\x01" + bytes(6))
