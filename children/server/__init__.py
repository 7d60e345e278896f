"""Serves the profile's tools over MCP. It attests the roles `database` and `logs`."""
