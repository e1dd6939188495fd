"""Whole workflows of real commands, on jobworker and on what a user might pick instead."""
