"""Resampling, buffers and volume."""
