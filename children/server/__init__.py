"""The MCP server of the profile. It attests the roles `database` and `logs`."""
