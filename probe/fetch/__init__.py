"""Installs what `npx`, `uvx`, `uv run` and `pipx run` would download, so that a run needs none.

`launch` reads a command, and `cache` fetches or finds what it asks for.
"""
