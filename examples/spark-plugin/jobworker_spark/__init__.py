"""Runs jobworker's jobs on a Spark standalone cluster."""
