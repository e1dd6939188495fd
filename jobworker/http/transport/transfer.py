"""One request and its reply, as libcurl moves them."""

import math
import socket
import time
from collections.abc import Mapping
from typing import Any, TypeAlias

import pycurl

from jobworker.http.transport.replies import Body, BrokenReply, Headers, TooLong, has_whole_head, last_head

Options: TypeAlias = Mapping[int, Any]

_USUALLY_WITHOUT_BODY = ("GET", "HEAD", "DELETE", "OPTIONS", "TRACE")


class Transfer:
    options: Options
    timeout: float
    deadline: float
    body: Body

    def __init__(self, method: str, url: str, headers: list[str], payload: bytes | None) -> None:
        self._method, self._url, self._headers = method, url, headers
        self.payload = b"" if payload is None and method not in _USUALLY_WITHOUT_BODY else payload
        self.sent = False
        """Whether any of the request may have left."""
        self.repeat_stopped = False
        """libcurl would silently send it again if a reused connection dies, or a stream is refused."""
        self.status, self.skipped, self.error, self.cause = 0, 0, 0, ""
        self._lines: list[bytes] = []
        self._head: list[bytes] | None = None

    @property
    def headers(self) -> Headers:
        return Headers(last_head(self._lines) if self._head is None else self._head)

    def check_head(self) -> None:
        """libcurl takes a reply that breaks off among its headers for a whole one, with an empty body."""
        if self.status < 200 or (self._head is None and not has_whole_head(self._lines)):
            raise BrokenReply("the connection was closed")

    def set_up(self, handle: pycurl.Curl, paused: set["Transfer"]) -> None:
        """On a handle that has `options`. While its body has no room, it is in `paused`."""
        self._paused, setopt = paused, handle.setopt
        setopt(pycurl.URL, self._url)
        setopt(pycurl.HTTPHEADER, self._headers)
        if self._method == "HEAD":
            setopt(pycurl.NOBODY, True)
        elif self.payload is not None:
            setopt(pycurl.POSTFIELDS, self.payload)
        if not self.is_plain:
            setopt(pycurl.CUSTOMREQUEST, self._method)
        setopt(pycurl.TIMEOUT_MS, max(math.ceil((self.deadline - time.monotonic()) * 1000), 1))
        setopt(pycurl.OPENSOCKETFUNCTION, self._open_socket)
        setopt(pycurl.PREREQFUNCTION, self._before_sending)
        setopt(pycurl.HEADERFUNCTION, self._lines.append)
        setopt(pycurl.WRITEFUNCTION, self._receive)

    @property
    def is_plain(self) -> bool:
        """Whether it leaves nothing on its handle that the next call would not replace."""
        return self._method == "GET" and self.payload is None

    def _open_socket(self, _purpose: int, address: Any) -> int:
        if self.sent:  # The error of a second handshake would pass for that of a call that never left.
            self.repeat_stopped = True
            return pycurl.SOCKET_BAD
        try:
            sock = socket.socket(address.family, address.socktype, address.protocol)
        except OSError:  # Such as IPv6 on a machine without it. libcurl tries the next address.
            return pycurl.SOCKET_BAD
        # A NAT that restarts drops busy connections too. A live peer's kernel acknowledges at once.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            milliseconds = int(min(max(self.timeout / 3, 1), 3600) * 1000)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        return sock.detach()

    def _before_sending(self, *_: object) -> int:
        if self.sent:
            self.repeat_stopped = True
            return pycurl.PREREQFUNC_ABORT
        self.sent = True
        return pycurl.PREREQFUNC_OK

    def _receive(self, data: bytes) -> int:
        try:
            if self._head is None:
                self._head = last_head(self._lines)
                self.body.begin(self._head)
            elif not self.body.has_room():
                self._paused.add(self)
                return pycurl.WRITEFUNC_PAUSE
            self.body.add(data)
        except (BrokenReply, TooLong) as error:
            self.body.error = error.with_traceback(None)
            return 0
        return len(data)
