"""Tells the operator how a run went: the summary, the private report, and the fixes in it."""
