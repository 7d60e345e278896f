"""Writes a first plan for `init`, from a command or from an MCP client's configuration."""
