"""Gives the engine and every feature what they stand on: a run's parts, and the opened gate."""
