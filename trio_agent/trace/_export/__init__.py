"""Turning a recorded call into a scenario."""
