"""The services on loopback, with faults to order: for the demo, our tests and yours."""
