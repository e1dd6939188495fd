"""A reply's headers, and its body unpacked within a size."""

import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

MAX_REPLY_BYTES = 32 * 1024 * 1024
_LARGE_REPLY_BYTES = 1024 * 1024
_PIECE_BYTES = 64 * 1024
_MOST_LAYERS = 5
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_PADDING = b"\0\r\n "


class BrokenReply(Exception):
    """The message never quotes the reply, which may echo a secret."""


class TooLong(Exception):
    pass


class Headers(Mapping[str, str]):
    """Names ignore case, and the values of a repeated one are joined. Most replies' are never read."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self._lines = lines

    @cached_property
    def _fields(self) -> dict[str, tuple[str, str]]:
        fields: dict[str, tuple[str, str]] = {}
        for line in self._lines:
            name, _, value = line.decode("latin-1").partition(":")
            value = value.strip(" \t\r\n")
            if earlier := fields.get(name.lower()):
                name, value = earlier[0], f"{earlier[1]}, {value}"
            fields[name.lower()] = name, value
        return fields

    def __getitem__(self, name: str) -> str:
        return self._fields[str(name).lower()][1]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._fields.values())

    def __len__(self) -> int:
        return len(self._fields)


def last_head(lines: Sequence[bytes]) -> list[bytes]:
    """Of all the lines that libcurl saw: not those of a proxy's tunnel, of a 1xx reply, or the trailers."""
    head: list[bytes] = []
    ended = False
    for line in lines:
        if line.startswith(b"HTTP/"):
            head, ended = [], False
        elif line.isspace():
            ended = True
        elif not ended:
            head.append(line)
    return head


def has_whole_head(lines: Sequence[bytes]) -> bool:
    """Whether an empty line follows the last status line."""
    ends = (line for line in reversed(lines) if line.isspace() or line.startswith(b"HTTP/"))
    return next(ends, b"") in (b"\r\n", b"\n")


class Body:
    """It unpacks by itself, since libcurl refuses several gzip members, and a charset as the encoding."""

    def __init__(self, keep_last: int | None, large_replies: threading.Semaphore) -> None:
        self.error: Exception | None = None
        self._keep_last, self._large_replies = keep_last, large_replies
        self._kept, self._skipped, self._is_large = bytearray(), 0, False
        self._layers: list[_Layer] = []
        self._pieces: Iterator[bytes] = iter(())

    def begin(self, head: Sequence[bytes]) -> None:
        if named := [line for line in head if line[:17].lower() == b"content-encoding:"]:
            words = Headers(named)["content-encoding"].lower().replace(",", " ").split()
            packings = sum(word in ("gzip", "x-gzip", "deflate") for word in words)
            self._layers = [_Layer() for _ in range(min(packings, _MOST_LAYERS))]

    def add(self, data: bytes) -> None:
        """Only after `has_room`."""
        self._pieces = iter((data,))
        for layer in self._layers:
            self._pieces = layer.unpack(self._pieces)
        self.has_room()

    def has_room(self) -> bool:
        """Keeps what was added, as far as it may. A large body must wait until it is one of a few."""
        while True:
            if len(self._kept) > _LARGE_REPLY_BYTES and not self._is_large:
                self._is_large = self._large_replies.acquire(blocking=False)
                if not self._is_large:
                    return False
            if (piece := next(self._pieces, None)) is None:
                return True
            self._keep(piece)

    def finish(self) -> tuple[bytes, int]:
        """The body, and how many bytes were dropped from its start."""
        for piece in self._pieces:
            self._keep(piece)
        # Where a reply ends with its connection, only this shows that it was cut.
        if not all(layer.is_whole for layer in self._layers):
            raise BrokenReply("the packed reply was cut short")
        return bytes(self._kept), self._skipped

    def close(self) -> None:
        self._kept, self._pieces = bytearray(), iter(())  # An error's traceback would keep them alive.
        if self._is_large:
            self._is_large = False
            self._large_replies.release()

    def _keep(self, piece: bytes) -> None:
        self._kept += piece
        if self._keep_last is not None and (excess := len(self._kept) - self._keep_last) > 0:
            del self._kept[:excess]
            self._skipped += excess
        if len(self._kept) > MAX_REPLY_BYTES:
            raise TooLong


class _Layer:
    """Undoes one gzip or deflate."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)

    @property
    def is_whole(self) -> bool:
        return self._member.eof

    def unpack(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Of one read from the socket. That is bounded also with `keep_last`, since other calls wait."""
        size = 0
        for data in pieces:
            piece = b""
            while data or len(piece) == _PIECE_BYTES:
                if self._member.eof:
                    if not (data := data.lstrip(_PADDING)):
                        break
                    self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
                try:
                    piece = self._member.decompress(data, _PIECE_BYTES)
                except zlib.error:
                    raise BrokenReply("the reply is not packed as it says") from None
                data = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
                if (size := size + len(piece)) > MAX_REPLY_BYTES:
                    raise TooLong
                yield piece
