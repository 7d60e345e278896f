"""Wraps the Linux interfaces, one in each module. Nothing here decides what is allowed."""
