"""Celery carries the wake-ups: the app, its thin tasks and its beat entries."""
