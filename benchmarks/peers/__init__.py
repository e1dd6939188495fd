"""The same work in other systems. An `*_app` module is what a user of that system would write."""
