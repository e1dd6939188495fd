"""Help for testing code that uses or extends jobworker."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobworker.testing.kit import Kit
    from jobworker.testing.outcomes import Outcome, failure, refusal, running, success
    from jobworker.testing.submitted import Submitted

__all__ = ["Kit", "Outcome", "Submitted", "failure", "refusal", "running", "success"]


def __getattr__(name: str) -> Any:
    # Every pytest run imports this package for its plugin, so nothing is loaded until it is asked for.
    if name not in __all__:
        raise AttributeError(f"module 'jobworker.testing' has no attribute {name!r}")
    module = {"Kit": "kit", "Submitted": "submitted"}.get(name, "outcomes")
    return getattr(import_module(f"{__name__}.{module}"), name)
