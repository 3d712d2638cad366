"""Deciding a recorded call again, with the real engine and stand-ins for all else."""
