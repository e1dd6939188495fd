"""Logging where the app is ours."""

import logging
import os
from typing import Any

from celery.app.log import Logging

from jobworker.logs import JsonFormatter, guard_records


class OwnLogging(Logging):
    def setup_logging_subsystem(self, *args: Any, **options: Any) -> Any:
        guard_records(own_process=True)
        return super().setup_logging_subsystem(*args, **options)

    def setup_handlers(self, logger: logging.Logger, *args: Any, **options: Any) -> Any:
        wanted = os.environ.get("JOBWORKER_LOG_FORMAT", "").strip().lower() or "text"
        if wanted not in ("text", "json"):
            raise SystemExit(f"error: JOBWORKER_LOG_FORMAT is {wanted!r}. Set it to text or json")
        super().setup_handlers(logger, *args, **options)
        if wanted == "json":
            for handler in logger.handlers:
                handler.setFormatter(JsonFormatter())
        return logger
