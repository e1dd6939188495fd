"""One sink for each way to tell others of changes."""
