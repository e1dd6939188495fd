"""Help for testing code that uses or extends jobworker."""
