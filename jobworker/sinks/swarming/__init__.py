"""Swarming's external scheduler protocol. jobworker plays Swarming's side."""

from jobworker.sinks.swarming.sink import SwarmingSettings, SwarmingSink

__all__ = ["SwarmingSettings", "SwarmingSink"]
