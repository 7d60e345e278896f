"""Runs a relay: one agent produces, another reviews, and the operator acknowledges each review."""
