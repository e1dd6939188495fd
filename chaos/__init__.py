"""Runs real workers through seeded faults, and judges them by what the services and the receiver saw."""
