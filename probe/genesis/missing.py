"""Defines the error that blocks a run before anything starts."""


class Missing(Exception):
    """A prerequisite is not on this machine. The message says how to get it, and holds no path."""
