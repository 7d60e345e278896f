"""Runs red and green controls, which show on this machine that each guard can fail a run."""
