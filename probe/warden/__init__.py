"""Runs the warden: the process that owns the root and every child, and outlives a killed runner."""
