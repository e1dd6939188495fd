"""Ports for servers that must be told theirs before they start."""

import socket


def free_port() -> int:
    """A port on loopback that the system gives to nobody else for about a minute.

    A port that was merely closed could go to another process while the server starts. This one is left in
    TIME_WAIT, so only a server that names it, with SO_REUSEADDR as servers do, can have it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()  # The side that closes first is the one that waits.
        return int(listener.getsockname()[1])
