"""Runs a pytest suite for `pytest --genesis-probe`, and charges each finding to its test."""
