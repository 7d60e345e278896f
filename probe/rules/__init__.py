"""Defines what the plan, the observer and the warden share: rules, addresses and verdicts."""
