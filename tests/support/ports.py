import socket
from contextlib import contextmanager


@contextmanager
def closed_port():
    """An address that refuses connections. It is held, so no other test's server can come to it."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{sock.getsockname()[1]}"
