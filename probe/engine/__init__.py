"""Drives a run through its phases. What a phase does for one plan comes from its features."""
