"""Blocking, thread-safe wrappers around the models. They know nothing of Trio."""
