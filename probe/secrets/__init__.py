"""Finds and masks known secrets in anything that a child produces."""
