"""Any service with calls to start, poll and cancel, as a connection's table describes them."""

from jobworker.backends.http.backend import HttpBackend

__all__ = ["HttpBackend"]
