"""Confines a run's processes and observes them. It is all that the warden knows of either."""
