"""Defines the one error whose message a person is meant to read."""


class InputError(Exception):
    """Bad usage or input. The message says what was wrong, where, and what to do next."""
