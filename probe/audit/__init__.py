"""Finds out what MCP servers do, each in a run of its own, and holds that against a lock."""
