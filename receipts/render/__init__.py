"""Receipts for people and for CI. One view feeds every format, and its text stays text."""
