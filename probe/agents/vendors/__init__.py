"""Adapts each vendor's agent program: its settings, its command line and its records."""
