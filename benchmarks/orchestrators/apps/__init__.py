"""What runs inside each system. A peer has its own environment, so these import nothing else of ours."""
