"""One backend for each service that runs jobs."""
