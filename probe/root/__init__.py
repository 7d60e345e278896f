"""Lays out, walks, lists and erases the disposable root."""
