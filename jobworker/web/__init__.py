"""The web console and the HTTP API: one more user of the client."""

from jobworker.web.app import create_app

__all__ = ["create_app"]
